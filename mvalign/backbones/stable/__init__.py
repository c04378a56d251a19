"""The stable backbone: a checkpoint of Stable Diffusion 1.x or SDXL, conditioned on captions."""
