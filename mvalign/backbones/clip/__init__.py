"""The clip backbone: a twin that tracks what moves, predicts other tracks, and paints the frames."""
