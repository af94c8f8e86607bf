# method=custom method._target_=my_module.MyMethod +method.some_argument=1
_target_: ???
