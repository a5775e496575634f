# A small CNN on Fashion-MNIST.
# The data is Debian's and Ubuntu's package dataset-fashion-mnist.
seed: 5
data:
  format: idx
  path: /usr/share/datasets/fashion-mnist
  mean: 0.286
  std: 0.353
  augment: [flip]
model:
  layers:
    - conv: {channels: 32, kernel: 3, padding: 1}
    - batch_norm
    - relu
    - max_pool: 2
    - conv: {channels: 64, kernel: 3, padding: 1}
    - batch_norm
    - relu
    - max_pool: 2
    - flatten
    - linear: 128
    - relu
    - linear: 10
train:
  steps: 1800
  batch_size: 64
  optimizer: {type: sgd, lr: 0.02, momentum: 0.9, nesterov: true}
  schedule: {type: cosine, warmup: 50}
  eval_every: 600
