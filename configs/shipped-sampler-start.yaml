# The first stage of shipped-sampler: mvalign train --config shipped-sampler-start --out runs/sampler-start
steps: 14400
batch: 20
compile: true
data:
  changes: 3
pocket:
  start: shipped
loss:
  structure: 0
draw:
  twin: 0
  cross_world: 0.8
  cross_world_echo: 0.7
  causes_only: 0.03
  unconditional: 0.02
  log_noise: [-0.4, 1.3]
optimizer:
  matrix_lr: 0.01
  lr: 0.0015
  weight_decay: 0.03
  schedule: linear
  final: 0.4
reader:
  steps: 0
log:
  wandb: "off"
  every: 200
  review_every: 2000
