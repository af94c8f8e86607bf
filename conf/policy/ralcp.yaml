# Needs search=beam.
_target_: simulmask.policies.Ralcp
share: 0.6
window: 2
min_lag: 1
max_lag: null
