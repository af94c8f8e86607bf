_target_: simulmask.training.schedules.UnevenSchedule
lag: [1, 2, 2, 3, 3, 4, 6, 10]  # one is drawn for each example
jitter: 1
