size: 16
steps:
  pictures:
    command: python shapes.py {files}
  shards:
    task: wds_resize
    data.in: ${step:pictures}/files
    image.size: ${size}
  train:
    task: train.py
    data: ${step:shards}/shards
    optim.lr: 0.1
  score:
    task: score.py:evaluate
    ckpt: ${step:train}/files/model.npz
    data: ${step:shards}/shards
