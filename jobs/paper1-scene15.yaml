# Paper 1's coders and poolings on Scene-15, 100 training images a class
dataset: {name: scene15}
protocol: {train_per_class: 100, splits: 5}
sweep:
  pooling: [{kind: sum}, {kind: max}, {kind: sum, power: 0.5}]
  coding.kind: [hard, soft, ridge, llc, plc]
