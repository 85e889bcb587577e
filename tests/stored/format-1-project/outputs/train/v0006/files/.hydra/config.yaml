lr: 0.4
epochs: 4
