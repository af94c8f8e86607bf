_target_: simulmask.policies.WaitK
k: 3
stride: 1
catch_up: 0.0
