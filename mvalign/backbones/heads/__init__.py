"""Heads: how the prediction of a twin is trained, and how it becomes an edit and its mask."""
