"""Diffusion models that edit: schedule, backbones, edit methods, the state reader, and one trainer."""
