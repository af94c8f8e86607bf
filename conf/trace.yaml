defaults:
  - trace_schema
  - decoding
  - quiet_hydra
  - _self_

run: null  # a run folder, whose settings become the defaults
sentence: null  # its index there, from 0; null: standard input
