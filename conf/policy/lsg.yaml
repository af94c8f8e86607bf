_target_: simulmask.policies.Lsg
alpha: 0.8
delta: 3.0
min_lag: 1
max_lag: null
