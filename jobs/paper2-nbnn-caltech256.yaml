# NBNN and local NBNN on Caltech-256; one split, as they are slow
dataset: {name: caltech256}
protocol: {test_per_class: 50, splits: 1}
features: {max_side: 150, step: 4}  # patches that cover more of an object
sweep:
  protocol.train_per_class: [15, 30]
  classifier.kind: [nbnn, local_nbnn]
published:
  - {percent: 30.5, source: "Boiman 2008, several scales", where: {classifier.kind: nbnn, protocol.train_per_class: 15}}
  - {percent: 37, source: "Boiman 2008, several scales", where: {classifier.kind: nbnn, protocol.train_per_class: 30}}
  - {percent: 33.5, source: "McCann and Lowe 2012, four scales", where: {classifier.kind: local_nbnn, protocol.train_per_class: 15}}
  - {percent: 40.1, source: "McCann and Lowe 2012, four scales", where: {classifier.kind: local_nbnn, protocol.train_per_class: 30}}
