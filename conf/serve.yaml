defaults:
  - declared
  - decoding
  - quiet_hydra
  - _self_

batch_size: ${limits.streams}
