# Paper 1, Table 3: LLC and PLC under three poolings, on four Caltech classes
# The paper gives no training size.
dataset: {name: caltech4}
protocol: {train_per_class: 30, splits: 5}
sweep:
  pooling: [{kind: sum}, {kind: max}, {kind: sum, power: 0.5}]
  coding.kind: [llc, plc]
published:
  - {percent: 92.2, source: "paper 1, Table 3", where: {coding.kind: llc, pooling.kind: sum, pooling.power: 1}}
  - {percent: 93.7, source: "paper 1, Table 3", where: {coding.kind: plc, pooling.kind: sum, pooling.power: 1}}
  - {percent: 98.7, source: "paper 1, Table 3", where: {coding.kind: llc, pooling.kind: max, pooling.power: 1}}
  - {percent: 98.8, source: "paper 1, Table 3", where: {coding.kind: plc, pooling.kind: max, pooling.power: 1}}
  - {percent: 98.7, source: "paper 1, Table 3", where: {coding.kind: llc, pooling.kind: sum, pooling.power: 0.5}}
  - {percent: 98.8, source: "paper 1, Table 3", where: {coding.kind: plc, pooling.kind: sum, pooling.power: 0.5}}
  - {percent: 97.7, source: "paper 1, Table 4", method: Wang}
  - {percent: 96.6, source: "paper 1, Table 4", method: Csurka}
  - {percent: 89.7, source: "paper 1, Table 4", method: Opelt}
