_target_: simulmask.policies.AlignAtt
words: 1
layer: null  # null: two thirds of the way up
min_lag: 1
max_lag: null
