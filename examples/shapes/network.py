"""A network with one hidden layer."""

import numpy as np

Weights = dict[str, np.ndarray]


def initial(inputs: int, width: int, classes: int, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    return {
        "hidden": random.normal(0, inputs**-0.5, (inputs, width)),
        "output": random.normal(0, width**-0.5, (width, classes)),
    }


def predict(weights: Weights, pixels: np.ndarray) -> np.ndarray:
    return (np.maximum(pixels @ weights["hidden"], 0) @ weights["output"]).argmax(axis=1)


def step(weights: Weights, pixels: np.ndarray, labels: np.ndarray, lr: float) -> float:
    """Takes one step of gradient descent, and returns the cross-entropy before it."""
    hidden, rows = np.maximum(pixels @ weights["hidden"], 0), np.arange(len(labels))
    logits = hidden @ weights["output"]
    error = np.exp(logits - logits.max(axis=1, keepdims=True))
    error /= error.sum(axis=1, keepdims=True)
    loss = -np.log(error[rows, labels]).mean()
    error[rows, labels] -= 1
    weights["hidden"] -= lr * pixels.T @ (error @ weights["output"].T * (hidden > 0)) / len(labels)
    weights["output"] -= lr * hidden.T @ error / len(labels)
    return float(loss)
