defaults:
  - _self_
  - trainer: default
  - logger: null

task_name: train
seed: 12345
ckpt_path: null
optimized_metric: val/loss_best

paths:
  log_dir: logs
  output_dir: ${hydra:runtime.output_dir}

data:
  _target_: parts.Points
  batch_size: 16

model:
  _target_: parts.Classifier
  optimizer:
    _target_: torch.optim.SGD
    _partial_: true
    lr: 0.1
    momentum: 0.9

callbacks:
  model_checkpoint:
    _target_: lightning.pytorch.callbacks.ModelCheckpoint
    dirpath: ${paths.output_dir}/checkpoints
    filename: epoch_{epoch:03d}
    auto_insert_metric_name: false
    monitor: val/loss
  # One that has a monitor saves last.ckpt only in an epoch that is the best so far.
  last_checkpoint:
    _target_: lightning.pytorch.callbacks.ModelCheckpoint
    dirpath: ${paths.output_dir}/checkpoints
    save_last: true

hydra:
  run:
    dir: ${paths.log_dir}/${task_name}/runs/${now:%Y-%m-%d}_${now:%H-%M-%S}
  sweep:
    dir: ${paths.log_dir}/${task_name}/multiruns/${now:%Y-%m-%d}_${now:%H-%M-%S}
  job_logging:
    handlers:
      file:
        filename: ${hydra.runtime.output_dir}/${task_name}.log
