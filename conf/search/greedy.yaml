_target_: simulmask.decoding.search.Greedy
