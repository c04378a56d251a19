# The shipped twin's second stage: mvalign train --config shipped-proofreader --out runs/twin pocket.start=runs/battle
steps: 7000
batch: 16
seed: 1
data:
  changes: 2
  most_categories: null
pocket:
  start: shipped
  palette: 2048
  proofreader: true
  half: true
  int8: true
loss:
  denoising: 0
  structure: 0
  cross_world: 0
draw:
  twin: 1
  twin_one_step: 0.96
  causes_only: 0.1
  log_noise: null
optimizer:
  matrix_lr: 0.003
  lr: 0.0007
  weight_decay: 0.03
reader:
  steps: 0
log:
  wandb: "off"
  every: 100
  review_every: 0
