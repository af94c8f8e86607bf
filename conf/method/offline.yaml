_target_: simulmask.training.methods.OfflineTuning
