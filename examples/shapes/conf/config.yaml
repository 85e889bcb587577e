defaults:
  - model: small
  - _self_

data: null  # a folder of shards; without one, pictures are drawn
epochs: 30
seed: 0
optim:
  lr: 0.05
