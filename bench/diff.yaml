# For bench/diff.py: a CNN so small that 100,000 steps take a minute or less.
seed: 5
data: {format: shapes, samples: 1024, test_samples: 16, size: 8, augment: [flip], workers: 0}
model:
  layers: [{conv: {channels: 2, kernel: 3}}, batch_norm, relu, {max_pool: 2}, flatten, {linear: 10}]
train:
  steps: 100000
  batch_size: 16
  optimizer: {type: sgd, lr: 0.001, momentum: 0.9}
  schedule: {type: step, step_size: 100000}
  eval_every: 100
