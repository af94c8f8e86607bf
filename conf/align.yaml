defaults:
  - declared
  - aligner: eflomal
  - quiet_hydra
  - _self_
