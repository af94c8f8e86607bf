_target_: simulmask.decoding.search.Beam
beam_size: 4
length_penalty: 1.0
num_hypotheses: 1
look_ahead: 0  # chunks searched past those that may be written
commit: 1  # chunks that one search may write
