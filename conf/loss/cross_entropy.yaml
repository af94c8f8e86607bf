_target_: simulmask.training.losses.Loss
