# OpenJourney with LoRA on every mechanic of the game, meant for a card of 12 GB.
base: prompthero/openjourney-v4  # paper
epochs: 2  # ours
batch: 2  # ours
accumulation: 2  # ours: together, the paper's batch of 4
data:
  contrasts: 10000  # ours
stable:
  lora_rank: 32  # ours
loss:
  seed: 0.2  # paper (I.10)
  seed_steps: 4  # ours
  structure: 1.0  # paper (I.10)
optimizer:
  lr: 1.0e-4  # ours: the paper gives none
  warmup: 200  # ours
