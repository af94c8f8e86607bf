_target_: simulmask.speech.nemotron.Nemotron
model: nvidia/nemotron-speech-streaming-en-0.6b  # or nvidia/nemotron-3.5-asr-streaming-0.6b
weights: auto  # int8 on an x86 CPU, else stock; or packed
lookahead: null  # frames of 80 ms in a chunk, less one; null: the model's own
margin: 0.6  # seconds of sound that must follow a word, if no other word does
boost: 4.0  # for the tokens of a glossary's terms
