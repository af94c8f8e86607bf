_target_: simulmask.policies.LocalAgreement
n: 2
min_lag: 1
max_lag: null
