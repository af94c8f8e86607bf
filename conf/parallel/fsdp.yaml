# Weights are sharded over the GPUs. These keys are the transformers Trainer's fsdp_config.
fsdp:
  version: 2
  auto_wrap_policy: TRANSFORMER_BASED_WRAP
  reshard_after_forward: true
  state_dict_type: FULL_STATE_DICT
