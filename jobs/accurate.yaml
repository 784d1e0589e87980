# The best without a neural network: Fisher vectors of layout, texture and colour; needs dataset.path
features: {min_side: 160}
codebook: {sample: 100000}
coding: {kind: fisher, threshold: 0.01}
pooling: {unit: word, bits: 16}
fusion:
  layout:  # large patches, each Gaussian tied to a place in the image
    features: {root: true, patch: 32, step: 8, scales: [1.414, 1, 0.707, 0.5, 0.354]}
    projection: {components: 46, position: 4}
    codebook: {words: 1024}
  texture:
    features: {root: true, patch: 16, step: 4, scales: [1.414, 1, 0.707, 0.5, 0.354, 0.25]}
    projection: {components: 62, position: 1}
    codebook: {words: 256}
    weight: 0.8
  colour:
    features: {kind: colour, scales: [1, 0.5]}
    projection: {components: 30, position: 1}
    codebook: {words: 128}
    weight: 0.25
augment: {mirror: true}
classifier: {kind: kernel_ridge, ridge: 0.1}
