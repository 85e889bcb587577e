lr: 0.5
epochs: 4
