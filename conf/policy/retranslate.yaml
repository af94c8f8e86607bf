_target_: simulmask.policies.Retranslate
mask: 0  # tokens at the end of each translation that are not shown
