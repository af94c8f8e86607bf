_target_: simulmask.speech.timed_words.TimedWords
file: ???  # CTM, or a table with start, end and word
delay: 0.0  # seconds from a word's end until it is known
