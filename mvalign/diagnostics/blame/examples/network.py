"""A small neural world model: a multilayer perceptron that predicts how a step changes the state."""

import warnings
from typing import Any

import numpy as np

from mvalign.diagnostics.blame.game import Floats


class Network:
    """Fitted to rows of (state, action) and the states that followed. Called, it gives the next state."""

    def __init__(self, inputs: Floats, after: Floats, seed: int, *, width: int = 32, iterations: int = 800) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        changes = after - inputs[:, : after.shape[1]]
        self._centre, self._spread, self._scale = inputs.mean(axis=0), inputs.std(axis=0), changes.std(axis=0)
        options = {"solver": "lbfgs", "alpha": 1e-5, "tol": 1e-9, "max_iter": iterations, "random_state": seed}
        fitted = MLPRegressor(hidden_layer_sizes=(width, width), **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It is meant to stop at `iterations`.
            fitted.fit((inputs - self._centre) / self._spread, np.squeeze(changes / self._scale))
        self._layers = list(zip(fitted.coefs_, fitted.intercepts_, strict=True))

    def __call__(self, state: Any, action: Any) -> Floats:
        """The forward pass by hand, as `predict` spends ten times as long on checking one row."""
        signal = (np.concatenate([state, np.ravel(action)]) - self._centre) / self._spread
        for weights, biases in self._layers[:-1]:
            signal = np.maximum(signal @ weights + biases, 0)
        weights, biases = self._layers[-1]
        return state + (signal @ weights + biases) * self._scale
