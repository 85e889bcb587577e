fit:
  task: train.py
  lr: 0.125
count:
  command:
  - sh
  - count.sh
  - ${step:fit}/files/epoch.txt
  - '{files}'
outputs: /srv/project/outputs
device: auto
workers: null
engine: local
seed: 0
reuse: true
allow_partial: false
repeat: 1
objective: null
name: null
grace: 30
jobs: 1
gpus: null
require: []
baseline: null
until: null
