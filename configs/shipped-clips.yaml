# The shipped model of clips: mvalign train --config shipped-clips --out runs/battle-clips
backbone: clip
steps: 7000
batch: 16
data:
  changes: 2
  most_categories: null
clip:
  start: shipped
  half: true
optimizer:
  lr: 0.0015
  matrix_lr: 0.009
  weight_decay: 0.03
  schedule: plateau
reader:
  steps: 7000
  degraded: 0.1
  architecture: {patch: 4, channels: [64, 96], blocks: [1, 2]}
log:
  wandb: "off"
  every: 50
  review_every: 1000
  checkpoint_every: 250
