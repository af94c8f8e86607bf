defaults:
  - align_schema
  - aligner: eflomal
  - quiet_hydra
  - _self_

run: null  # aligns its sources with its outputs; any data is then more text to learn from
source_lang: null  # needed for scripts without spaces, and to find a table's columns
target_lang: null
output: ???
overwrite: false
