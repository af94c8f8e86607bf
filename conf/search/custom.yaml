# search=custom search._target_=my_module.MySearch +search.some_argument=1
_target_: ???
