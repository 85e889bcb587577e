# How much do skewed classes slow the training? Sweep `alpha`: the lower, the more skewed.
leaf: ???
alpha: 0.5
steps:
  data:
    task: femnist_reader
    data.in: ${leaf}
    partition: dirichlet
    clients: 30
    alpha: ${alpha}
  train:
    task: fedavg
    data.in: ${step:data}
