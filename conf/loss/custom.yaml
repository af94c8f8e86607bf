# loss=custom loss._target_=my_module.MyLoss +loss.some_argument=1
_target_: ???
