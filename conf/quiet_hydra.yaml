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
    dir: ${oc.select:output_dir,.}
    subdir: .
  help:
    template: |
      usage: simulmask ${hydra.job.config_name} [KEY=VALUE ...]

      Groups, chosen as GROUP=NAME:

      $APP_CONFIG_GROUPS
      Settings, changed as KEY=VALUE or SECTION.KEY=VALUE:

      $CONFIG
