defaults:
  - score_schema
  - quiet_hydra
  - _self_

run: ???
output_dir: null  # where the scores go; null: beside the log
target_lang: null  # for other systems' logs
source_rate: null  # source words per minute, for lag in milliseconds
baseline: null  # another run on the same sentences, to test against
