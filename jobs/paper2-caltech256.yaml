# Paper 2's method and its baselines on Caltech-256, clutter class included
dataset: {name: caltech256}
protocol: {splits: 5}
codebook: {words: 2048}
sweep:
  protocol.train_per_class: [15, 30]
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
published:
  - {percent: 27.73, source: "paper 2", where: {coding.kind: sc, protocol.train_per_class: 15}}
  - {percent: 34.02, source: "Yang 2009", where: {coding.kind: sc, protocol.train_per_class: 30}}
  - {percent: 27.74, source: "paper 2", where: {coding.kind: llc, protocol.train_per_class: 15}}
  - {percent: 41.19, source: "Wang 2010, on three scales of HOG", where: {coding.kind: llc, protocol.train_per_class: 30}}
