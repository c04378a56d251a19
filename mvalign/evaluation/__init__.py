"""Scoring edits against the true counterfactual. Import from the submodules: `truth` needs only NumPy."""
