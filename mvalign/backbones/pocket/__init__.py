"""The pocket backbone: a small UNet, conditioned on the variables, that a laptop trains from scratch."""
