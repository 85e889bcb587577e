# Each task's keys and defaults come from its settings class, as the group `task`.
defaults:
  - task: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

# runner makes the directories and the logs, so Hydra makes none of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
  job:
    chdir: false
