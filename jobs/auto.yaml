# Chooses resolution, colour and coder by validation on each training set; needs dataset.path
choose:  # the first wins a tie, and equal channels are computed once
  accurate: accurate
  colourful: {like: accurate, fusion.colour.weight: 2}
  unmirrored: {like: accurate, augment.mirror: false, fusion.texture: null}
  textures: {like: accurate, fusion.layout: null}
  detailed:
    features: {root: true, colour: true, max_side: 600, min_side: 160, scales: [1, 0.5, 0.25]}
    coding: {kind: fisher, threshold: 0.01}
    pooling: {unit: word, bits: 16}
    classifier: {kind: kernel_ridge, ridge: 0.1}
  fast: {like: fast, features.min_side: 160}
