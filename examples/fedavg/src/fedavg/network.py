"""A perceptron whose parameters are one flat array, so that models average as arrays do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Network:
    widths: Sequence[int]
    """Of every layer, from the input to the classes."""

    def initial(self, random: np.random.Generator) -> Array:
        layers = [random.normal(0, a**-0.5, (a + 1) * b) for a, b in pairwise(self.widths)]
        return np.concatenate(layers, dtype=np.float32)

    def predict(self, weights: Array, x: Array) -> Array:
        return np.asarray(self._activations(weights, x)[-1].argmax(axis=1))

    def gradient(self, weights: Array, x: Array, y: Array) -> Array:
        """Of the mean cross-entropy."""
        *inputs, logits = self._activations(weights, x)
        error = np.exp(logits - logits.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(y)), y] -= 1
        parts: list[Array] = []
        for below, (matrix, _) in reversed([*zip(inputs, self._layers(weights), strict=True)]):
            parts[:0] = [(below.T @ error).ravel(), error.sum(axis=0)]
            error = (error @ matrix.T) * (below > 0)
        return np.asarray(np.concatenate(parts) / len(y))

    def _layers(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        for a, b in pairwise(self.widths):
            matrix, bias, weights = np.split(weights, [a * b, (a + 1) * b])
            yield matrix.reshape(a, b), bias

    def _activations(self, weights: Array, x: Array) -> list[Array]:
        """What goes into each layer, then the logits."""
        inputs = []
        for matrix, bias in self._layers(weights):
            inputs.append(x)
            logits = x @ matrix + bias
            x = np.maximum(logits, 0)
        return [*inputs, logits]
