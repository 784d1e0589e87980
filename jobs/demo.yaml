# LLC against PLC on scikit-learn's handwritten digits; needs no download
dataset: {name: digits}
protocol: {train_per_class: 30, splits: 3}
features: {step: 4}
codebook: {words: 256}
sweep:
  coding.kind: [llc, plc]
