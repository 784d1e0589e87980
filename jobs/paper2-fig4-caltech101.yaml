# Paper 2, Fig. 4: the weight alpha, on Caltech-101
# Validation chooses one decomposition for all alphas, and gamma for each.
dataset: {name: caltech101}
protocol: {train_per_class: 30, splits: 5}
coding: nnsc
classifier: lrsd_cr
sweep:
  classifier.alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
published:
  - {percent: 19.74, source: "paper 2, section 5.5", where: {classifier.alpha: 0}}
  - {percent: 42.18, source: "paper 2, section 5.5", where: {classifier.alpha: 1}}
