lr: 0.125
epochs: 4
