"""The stable backbone: a Stable Diffusion 1.x checkpoint, conditioned on captions."""
