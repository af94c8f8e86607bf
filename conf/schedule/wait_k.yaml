_target_: simulmask.training.schedules.WaitKSchedule
k: 3  # or a list, such as [3,5,7], to draw from for each example
