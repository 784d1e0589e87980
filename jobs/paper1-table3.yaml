# Paper 1, Table 3: LLC and PLC under three poolings, on four Caltech classes
# The paper gives no training size.
dataset: {name: caltech4}
protocol: {train_per_class: 30, splits: 5}
sweep:
  pooling: [{kind: sum}, {kind: max}, {kind: sum, power: 0.5}]
  coding.kind: [llc, plc]
