"""The pocket backbone: a small pixel-space UNet, conditioned on the variables, that a laptop trains."""
