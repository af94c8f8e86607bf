_target_: simulmask.text.segmenter.Auto
max_words: 60  # a longer stretch without a sentence end is cut
context: 0  # earlier sentences kept in view
