task: wds_resize
data:
  in: /data/photos
image:
  size: 16
  mode: pad
  drop_below: 1
  enlarge: false
  fill:
  - 255
  - 255
  - 255
  format: jpg
  quality: 75
  exact: false
  field: null
  max_pixels: 200000000
shards:
  max_samples: 10000
  repack: false
on_bad: skip
outputs: /data/outputs
device: auto
workers: null
engine: local
seed: 0
reuse: true
allow_partial: false
repeat: 1
objective: null
