# @package _global_
# Which learning rate suits which model?
defaults:
  - override /task: fedavg

hydra:
  sweeper:
    params:
      training.learning_rate: 0.01,0.03,0.1
      model: linear,mlp
