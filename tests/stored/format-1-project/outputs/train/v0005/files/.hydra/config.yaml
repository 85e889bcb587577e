lr: 0.2
epochs: 4
