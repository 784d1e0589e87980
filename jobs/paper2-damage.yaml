# Does the decomposition help when training images are occluded? On Scene-15
dataset: {name: scene15}
protocol:
  train_per_class: 50
  test_per_class: 50
  splits: 5
  damage: {kind: occlusion, level: 0.4, images: train}
coding: nnsc
sweep:
  protocol.damage.share: [0, 0.5, 1]
  classifier.kind: [lrsd_cr, crc, svm]
