_target_: simulmask.text.segmenter.Lines
context: 0
