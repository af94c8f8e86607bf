defaults:
  - translate_schema
  - decoding
  - quiet_hydra
  - _self_

output: null  # a file in place of standard output; .srt and .vtt get subtitles
overwrite: false
