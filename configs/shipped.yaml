# The shipped model's first stage: mvalign train --config shipped --out runs/battle
steps: 17000
batch: 16
compile: true
data:
  changes: 3
  most_categories: null
pocket:
  architecture: {patch: 4, channels: [80, 144], blocks: [1, 3, 2], context: 256, detail: 16, reach: [18, 12]}
  preconditioned: false
  palette: 2048
  half: true
loss:
  denoising: 6
  root: false
  structure: 4
  cross_world: 0
draw:
  twin: 0.9
  twin_one_step: 0.94
  causes_only: 0.05
  log_noise: null
optimizer:
  matrix_lr: 0.014
  weight_decay: 0.03
  schedule: plateau
reader:
  steps: 8000
edit:
  without_twin: replay
  order: 1
  ddim_steps: 50
log:
  wandb: "off"
  every: 20
  review_every: 2000
