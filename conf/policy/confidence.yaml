_target_: simulmask.policies.Confidence
threshold: 0.5
min_lag: 2
max_lag: null
