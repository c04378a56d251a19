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
  seed: 0  # ours: L1 lengthens every step, and edits land without it
  structure: 1.0  # paper (I.10)
  cross_world: 1.0  # ours: the term that makes them land
optimizer:
  lr: 1.0e-4  # ours: the paper gives none
  warmup: 200  # ours
