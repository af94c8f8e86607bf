# Weights are sharded over the GPUs. These keys are the transformers Trainer's fsdp_config.
fsdp:
  version: 2
  auto_wrap_policy: TRANSFORMER_BASED_WRAP
  reshard_after_forward: true
  cpu_ram_efficient_loading: true  # the first process loads the weights, and hands out the shards
  state_dict_type: FULL_STATE_DICT
