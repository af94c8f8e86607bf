defaults:
  - score_schema
  - quiet_hydra
  - _self_

run: ???  # a folder, or a log
output_dir: null  # where the scores go; null: beside the log
target_lang: null  # for other systems' logs
resegment: null  # mwer | soft: how a talk's output is cut into the reference's lines; null: as the run had it, or mwer
source_rate: null  # source words per minute, for lag in milliseconds
metrics: []  # your own, as [my_module.my_metric]
alignment: null  # of the run's output, for the hallucination and anticipation rates
baseline: null  # another run on the same sentences, to test against
