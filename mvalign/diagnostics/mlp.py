"""scikit-learn's multilayer perceptrons, for a diagnostic that asks about one state at a time."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def fit(network: Any, inputs: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fit it, and return its forward pass up to the last layer. `predict` takes ten times as long to check one row."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It is meant to stop at `max_iter`.
        network.fit(inputs, targets)
    *hidden, (last_weights, last_biases) = zip(network.coefs_, network.intercepts_, strict=True)

    def forward(signal: np.ndarray) -> np.ndarray:
        for weights, biases in hidden:
            signal = np.maximum(signal @ weights + biases, 0)
        return signal @ last_weights + last_biases

    return forward
