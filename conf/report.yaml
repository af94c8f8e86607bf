defaults:
  - report_schema
  - quiet_hydra
  - _self_

runs: ???  # a log, a folder that is searched for instances.log files, or [a list]
output_dir: null  # null: the first of them
title: Simultaneous translation
quality: BLEU
latency: LAAL
at: []  # the latencies at which to compare quality; empty: round ones within reach
baseline: null  # the run to test the others against; null: the best one
join: []  # patterns such as 'mine-*': the runs whose folders match one form a curve
target_lang: null  # for other systems' logs; of [several], each takes the first in its script
resegment: null  # mwer | soft: how a talk's output is cut into the reference's lines; null: as each run had it, or mwer
source_rate: null  # source words per minute, for lag in milliseconds
metrics: []  # your own, as [my_module.my_metric]; those that a run has stored need no naming
over: [seed]  # runs that differ only in these settings are shown as their mean and spread
browse: 2000  # sentences that the page holds per test set
