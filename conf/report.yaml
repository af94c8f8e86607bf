defaults:
  - declared
  - quiet_hydra
  - _self_

over: [seed]
