_target_: simulmask.training.methods.SimulMask
