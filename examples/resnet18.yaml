# ResNet-18 from scratch, on a folder of photos.
# The usual recipe for ImageNet at 224 pixels, with a smaller batch.
#   samebits train resnet18 --set data.path=FOLDER
seed: 5
data:
  format: folder
  size: 224
  channels: 3
  normalize: imagenet
  augment: [resized_crop, flip]
  workers: 2
model:
  type: resnet18
train:
  steps: 1200
  batch_size: 32
  optimizer: {type: sgd, lr: 0.0125, momentum: 0.9, weight_decay: 0.0001}
  schedule: {type: cosine, warmup: 50}
  eval_every: 200
