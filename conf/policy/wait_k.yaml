_target_: simulmask.policies.WaitK
k: 3
