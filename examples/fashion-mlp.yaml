# A 784-512-512-10 perceptron on Fashion-MNIST.
# The data is Debian's and Ubuntu's package dataset-fashion-mnist.
seed: 5
data:
  format: idx
  path: /usr/share/datasets/fashion-mnist
  mean: 0.286
  std: 0.353
model:
  layers:
    - flatten
    - linear: 512
    - relu
    - linear: 512
    - relu
    - linear: 10
train:
  steps: 2400
  batch_size: 128
  optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
  schedule: {type: cosine, warmup: 50}
  eval_every: 600
