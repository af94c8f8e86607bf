defaults:
  - score_schema
  - quiet_hydra
  - _self_

run: ???
target_lang: null  # null: from the folder's run.yaml
