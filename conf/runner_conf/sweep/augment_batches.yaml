# @package _global_
# Which workers and batch size make cv_augment fastest on this machine?
defaults:
  - override /task: cv_augment

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      workers: 1,2,4,8
      batch_size: 64,256,1024
