_target_: simulmask.policies.HoldN
n: 2
min_lag: 1
max_lag: null
