task: femnist_reader
data:
  in: /data/leaf
trainer_id: 0
inner_step: 10
batch_size: 32
count_by_step: false
rounds: 1
outputs: /data/outputs
device: auto
workers: null
engine: local
seed: 0
reuse: true
allow_partial: false
repeat: 1
objective: null
