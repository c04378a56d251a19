# OpenJourney with LoRA on every mechanic of the game, meant for a card of 12 GB.
base: prompthero/openjourney-v4  # paper
epochs: 2  # ours
batch: 2  # ours
accumulation: 2  # ours: together, the paper's batch of 4
data:
  contrasts: 10000  # ours
stable:
  lora_rank: 32  # ours
# The loss is the default: with cross-world denoising, which makes edits land, and without L1, which lengthens every step.
loss:
  structure: 1.0  # paper (I.10)
optimizer:
  lr: 1.0e-4  # ours: the paper gives none
  warmup: 200  # ours
  schedule: cosine  # paper
  weight_decay: 0.01  # paper
