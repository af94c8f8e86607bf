_target_: simulmask.training.methods.Conversational
