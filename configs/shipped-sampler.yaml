# The shipped model's second denoiser, for every method but twin. It goes on from shipped-sampler-start:
# mvalign train --config shipped-sampler --out runs/sampler
# mvalign export runs/battle --format model --sampler runs/sampler --out battle
steps: 2400
batch: 20
seed: 1
compile: true
data:
  changes: 3
pocket:
  start: runs/sampler-start
  half: true
loss:
  structure: 0
  unrolled: 1
  unrolled_pairs: 6
draw:
  twin: 0
  cross_world: 0.8
  cross_world_echo: 0.7
  causes_only: 0.03
  unconditional: 0.02
  log_noise: [-0.4, 1.3]
optimizer:
  matrix_lr: 0.002
  lr: 0.0003
  weight_decay: 0.03
  schedule: linear
reader:
  steps: 0
edit:
  without_twin: offset
  least_noise: 0.025
log:
  wandb: "off"
  every: 50
  review_every: 500
