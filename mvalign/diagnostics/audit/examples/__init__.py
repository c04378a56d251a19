"""The two environments of the ReCCoVER paper, each with an agent that is trained on the spot."""
