_target_: simulmask.alignment.Eflomal
