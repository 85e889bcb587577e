"""Trains a small network to tell the arms of a noisy spiral apart, and logs its held-out loss."""

import argparse
import json
import os

import numpy as np

ARMS, EPOCHS = 5, 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--width", type=int)
    parser.add_argument("--decay", type=float)
    parser.add_argument("--draw", type=int, help="seeds the data, the weights and the batches")
    options = parser.parse_args()
    rng = np.random.default_rng(options.draw)
    (x, y), (held_x, held_y) = spiral(rng, 12_800), spiral(rng, 4000)
    sizes = [(2, options.width), (options.width, options.width), (options.width, ARMS)]
    weights = [rng.normal(0, (2 / (a + 1)) ** 0.5, (a + 1, b)) for a, b in sizes]
    speeds = [np.zeros_like(each) for each in weights]
    for epoch in range(1, EPOCHS + 1):
        for batch in rng.permutation(len(x)).reshape(-1, 32):
            *inputs, error = forward(weights, x[batch])
            error[np.arange(len(batch)), y[batch]] -= 1
            for layer, speed, given in zip(weights[::-1], speeds[::-1], inputs[::-1], strict=True):
                gradient = np.vstack([given.T @ error, error.sum(0)]) / len(batch)
                error = (error @ layer[:-1].T) * (given > 0)
                speed[:] = 0.9 * speed + gradient + options.decay * layer
                layer -= options.lr * (1 - (epoch - 1) / EPOCHS) * speed
        chances = forward(weights, held_x)[-1][np.arange(len(held_y)), held_y]
        loss = float(-np.log(chances + 1e-12).mean())
        with open(os.environ["RUNNER_METRICS"], "a") as curves:  # noqa: PTH123
            print(json.dumps({"step": epoch, "loss": loss}), file=curves)


def spiral(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    arm, radius = rng.integers(ARMS, size=count), rng.uniform(0.2, 2, count)
    angle = 2 * np.pi * arm / ARMS + 4 * radius + rng.normal(0, 0.25, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1), arm


def forward(weights: list[np.ndarray], x: np.ndarray) -> list[np.ndarray]:
    """Returns each layer's input, and then each arm's probability."""
    values = [x]
    for layer in weights[:-1]:
        values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
    scores = values[-1] @ weights[-1][:-1] + weights[-1][-1]
    chances = np.exp(scores - scores.max(1, keepdims=True))
    return [*values, chances / chances.sum(1, keepdims=True)]


if __name__ == "__main__":
    main()
