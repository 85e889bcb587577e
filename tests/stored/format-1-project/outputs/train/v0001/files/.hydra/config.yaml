lr: 0.25
epochs: 4
