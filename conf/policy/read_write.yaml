_target_: simulmask.policies.ReadWrite
n: 3
m: 3
