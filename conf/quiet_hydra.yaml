# Hydra composes settings; the commands do their own output.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${oc.select:output_dir,null}}
    subdir: .
  help:
    app_name: simulmask  # marks a multirun.yaml as ours
