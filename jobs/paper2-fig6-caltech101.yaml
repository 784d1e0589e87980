# Paper 2, Fig. 6: 2 to 10 training images a class, on Caltech-101
dataset: {name: caltech101}
protocol: {test_per_class: 20, splits: 5}
sweep:
  protocol.train_per_class: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  recipes:
    - {coding: nnsc, classifier: lrsd_cr}
    - {coding: sc, classifier: svm}  # ScSPM
    - {coding: llc, classifier: svm}
    - {classifier: nbnn, features: {max_side: 150, step: 4}}
