# MobileNetV3-Small, fine-tuned on a folder of photos.
# It trains the last blocks and the classifier, on one of five folds. Without model.weights the frozen features are
# random; docs/models.md says where to get a file.
#   samebits train mobilenet-finetune --set data.path=FOLDER --set model.weights=FILE --set data.fold=1
seed: 5
data:
  format: folder
  size: 224
  channels: 3
  normalize: imagenet
  augment: [resized_crop, flip]
  folds: 5
  fold: 0
  workers: 2
model:
  type: mobilenet_v3_small
  freeze: ["features.[0-8]"]
train:
  steps: 300
  batch_size: 32
  optimizer:
    type: adam
    lr: 0.001
    weight_decay: 0.0001
    groups:
      - {match: features, lr: 0.0001}
      - {match: "classifier.*.bias", weight_decay: 0}
  schedule: {type: step, step_size: 100, gamma: 0.1}
  eval_every: 50
