# schedule=custom schedule._target_=my_module.MySchedule +schedule.some_argument=1
_target_: ???
