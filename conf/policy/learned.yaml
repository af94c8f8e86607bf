# For a checkpoint that was trained with a decision.label.
_target_: simulmask.policies.Learned
threshold: 0.07
min_lag: -1000  # no bound: the decision knows when the source has run out
max_lag: null
