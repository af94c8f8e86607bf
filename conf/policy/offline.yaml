_target_: simulmask.policies.Offline
