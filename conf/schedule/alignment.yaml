# Needs data.alignment.
_target_: simulmask.training.schedules.AlignmentSchedule
lag: 0
