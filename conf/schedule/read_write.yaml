_target_: simulmask.training.schedules.ReadWriteSchedule
n: 3
m: 3
