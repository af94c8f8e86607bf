# recogniser=custom recogniser._target_=my_module.MyRecogniser +recogniser.some_argument=1
_target_: ???
