# NBNN and local NBNN on Scene-15; one split, as they are slow
dataset: {name: scene15}
protocol: {train_per_class: 100, splits: 1}
sweep:
  classifier.kind: [nbnn, local_nbnn]
