# @package _global_
# Which concurrency and batch size get the most out of a server?
defaults:
  - override /task: serving_bench

objective: samples_per_s

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      threads: 1,4,8,16
      batch_size: 1,4,16,64
