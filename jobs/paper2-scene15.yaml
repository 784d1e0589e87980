# Paper 2's method and its baselines on Scene-15
dataset: {name: scene15}
protocol: {train_per_class: 100, splits: 5}
sweep:
  recipes:
    - {coding: nnsc, classifier: lrsd_cr}
    - {coding: nnsc, classifier: crc}
    - {coding: nnsc, classifier: src}
    - {coding: nnsc, classifier: lr_sc_spm}
    - {coding: nnsc, classifier: svm}
    - {coding: sc, classifier: svm}  # ScSPM
    - {coding: llc, classifier: svm}
    - coding: hard  # SPM, with Lazebnik's level weights
      pooling: {kind: sum, weights: [1, 1, 2], norm: l1}
      classifier: {kind: kernel_svm, kernel: intersection}
