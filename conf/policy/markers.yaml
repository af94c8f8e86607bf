# For a checkpoint that was trained with method=conversational and data.turns.
_target_: simulmask.policies.Markers
threshold: 0.5
min_lag: -1000  # no bound
max_lag: null
