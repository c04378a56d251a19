"""The paper's experiments, rebuilt. In each, a clean simulator is the model and a disturbed one is reality."""
