# RetinaNet on ResNet-101, for boxes in COCO files.
# It has a feature pyramid, and is set as Detectron2's users fine-tune it on a small set of their own.
#   samebits train retinanet-r101 --set data.path=FOLDER
# FOLDER has COCO JSON files and their images, such as coco/train.json, coco/val.json and JPEGImages/.
# With --set model.weights=FILE the trunk starts from a classifier's weights, and its batch norm and first stages freeze.
seed: 5
data:
  format: coco
  task: detection
  size: 800
  max_size: 1333
  normalize: imagenet
  augment: [{resize: [640, 672, 704, 736, 768, 800]}, flip]
model:
  type: retinanet
  backbone: resnet101 # with as many classes as the data: 3 for BCCD or the generated shapes
train:
  steps: 1200
  batch_size: 2
  optimizer: {type: sgd, lr: 0.00025, momentum: 0.9, weight_decay: 0.0001}
  eval_every: 25
  checkpoint_every: 100
