_target_: simulmask.speech.parakeet.Parakeet
model: nvidia/parakeet-tdt-0.6b-v3  # any Parakeet TDT, RNN-T or CTC model
weights: auto  # int8 on an x86 CPU, else stock; or packed
commit: margin  # or agreement
margin: 0.6  # seconds of sound that must follow a word
right_context: 1.28  # the last seconds, which each step encodes again
left_context: 8.0  # the seconds before those, which it attends to
boost: 4.0  # for the tokens of a glossary's terms
blank_penalty: 2.0  # while a voice is heard; at 0 a whole sentence may be left out
detect_voice: true  # keeps silence, noise and music from the model
