# policy=custom policy._target_=my_module.MyPolicy +policy.some_argument=1
_target_: ???
