# Paper 2's method and its baselines on Caltech-101, background class included
dataset: {name: caltech101}
protocol: {splits: 5}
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
  - {percent: 56.4, source: "Lazebnik 2006", where: {coding.kind: hard, protocol.train_per_class: 15}}
  - {percent: 64.6, source: "Lazebnik 2006", where: {coding.kind: hard, protocol.train_per_class: 30}}
  - {percent: 67.0, source: "Yang 2009", where: {coding.kind: sc, protocol.train_per_class: 15}}
  - {percent: 73.2, source: "Yang 2009", where: {coding.kind: sc, protocol.train_per_class: 30}}
  - {percent: 65.43, source: "Wang 2010, on three scales of HOG", where: {coding.kind: llc, protocol.train_per_class: 15}}
  - {percent: 73.44, source: "Wang 2010, on three scales of HOG", where: {coding.kind: llc, protocol.train_per_class: 30}}
