# The whole UNet of OpenJourney on every mechanic of the game, for a card of 24 GB or more.
base: prompthero/openjourney-v4  # paper
epochs: 4  # ours
batch: 4  # paper; that it counts pairs is ours
data:
  contrasts: 10000  # ours: the game draws them for nothing, and ten times the paper's leave less to learn by heart
# The loss is the default: with cross-world denoising, which makes edits land, and without L1, which lengthens every step.
loss:
  structure: 1.0  # paper (I.10)
optimizer:
  lr: 1.0e-5  # ours: the paper gives none
  warmup: 200  # ours
  schedule: cosine  # paper
  weight_decay: 0.01  # paper
