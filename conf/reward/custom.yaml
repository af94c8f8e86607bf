# reward=custom reward._target_=my_module.my_reward +reward.some_argument=1
_target_: ???
