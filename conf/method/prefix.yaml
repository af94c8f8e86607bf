_target_: simulmask.training.methods.PrefixTuning
