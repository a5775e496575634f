# A small CNN on generated shapes: no files, and a few seconds.
# For a first comparison of two machines, run this on each, and give both files to samebits diff:
#   samebits train shapes -o NAME.db
seed: 5
data:
  format: shapes
  augment: [flip]
model:
  layers:
    - conv: {channels: 16, kernel: 3, padding: 1}
    - batch_norm
    - relu
    - max_pool: 2
    - conv: {channels: 32, kernel: 3, padding: 1}
    - batch_norm
    - relu
    - max_pool: 2
    - flatten
    - linear: 64
    - relu
    - linear: 10
train:
  steps: 400
  batch_size: 32
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9}
  schedule: {type: cosine, warmup: 20}
  eval_every: 200
