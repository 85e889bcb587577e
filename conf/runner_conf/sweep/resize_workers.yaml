# @package _global_
# How many workers does wds_resize gain from on this machine?
defaults:
  - override /task: wds_resize

repeat: 3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      workers: 1,2,4,8
