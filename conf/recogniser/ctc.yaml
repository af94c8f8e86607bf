_target_: simulmask.speech.ctc_window.CtcWindow
model: facebook/wav2vec2-base-960h  # any that AutoModelForCTC loads
weights: auto  # int8 on an x86 CPU, else stock; or packed
commit: margin  # or agreement
margin: 0.6  # seconds of sound that must follow a word
left_context: 3.0  # the seconds before the margin that each step hears again
