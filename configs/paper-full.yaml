# All four terms of Eq. 12, at the weights that appendix I.10 recommends. Each value is marked as the paper's or ours.
base: prompthero/openjourney-v4  # paper
epochs: 50  # paper
batch: 4  # paper; that it counts pairs is ours
data:
  contrasts: 1000  # paper
  mechanic: shield  # paper (Figure 4)
  resolution: 512  # ours: the checkpoint's own
stable:
  captions: key_value  # paper (Figure 14). It leaves the outcomes out; terse does not
  lora_rank: 0  # paper: the whole UNet, with the VAE and the text encoder frozen
loss:
  denoising: 1.0  # ours: without it, a denoiser that ignores its input satisfies L1 and L2
  seed: 0.2  # paper
  structure: 1.0  # paper
  text: 0.5  # paper. It downloads OpenAI's CLIP ViT-B/32, which is our choice
  subspace: 0.1  # paper
  subspace_layers: [mid_block]  # ours
  seed_pairs: 1  # paper
  seed_steps: 10  # ours: the 50 of sampling would make a step three times as long
  structure_noisiest: 0.4  # ours, within the paper's third to half
  structure_gamma: 0  # paper: unweighted
  structure_mask: none  # paper
  cross_world: 0  # paper: the term is ours
optimizer:
  lr: 1.0e-5  # ours: the paper gives none
  warmup: 200  # ours
  schedule: cosine  # paper
  weight_decay: 0.01  # paper
  clip: 1.0  # ours; the paper clips, and does not say where
edit:
  method: ddim  # paper (Algorithm 2)
  ddim_steps: 50  # paper
  guidance: 7.5  # paper
