defaults:
  - train
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.optimizer.lr: 0.1,0.01
