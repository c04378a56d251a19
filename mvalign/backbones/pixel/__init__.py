"""The pixel backbone: a pretrained `UNet2DModel` of diffusers, which learns the variables."""
