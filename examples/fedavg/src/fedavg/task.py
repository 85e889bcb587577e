"""Federated averaging. A round is one unit, so a stopped or a longer training carries on."""

import csv
from pathlib import Path

import numpy as np

from runner import File, Run, log_metrics, spread
from runner_tasks.femnist_reader import Femnist

from .network import Array, Network
from .plugin import Settings, Training

PIXELS, CLASSES = 784, 62


def federate(settings: Settings, run: Run) -> dict[str, float]:
    same = {
        "source": settings.data.in_.runs[0].path,
        "network": Network([PIXELS, *settings.model.hidden, CLASSES]),
        "training": settings.training,
        "clients": settings.clients,
        "seed": run.seed,
    }
    curve, weights = [], None
    with run.progress("rounds", settings.rounds) as update:
        for number in range(1, settings.rounds + 1):
            (done,) = run.map(one_round, [number], earlier=weights, **same)
            weights = done.file("weights.npy")
            curve.append((number, done.value))
            log_metrics({"accuracy": done.value}, step=number)
            update(number, f"accuracy {done.value:.1f}%")
    done.link("weights.npy", run.output("weights"))
    with run.output("curve").open("w", newline="") as table:
        csv.writer(table).writerows([("round", "accuracy"), *curve])
    return {"accuracy": done.value}


def one_round(
    number: int,
    folder: Path,
    earlier: File | None,
    source: Path,
    network: Network,
    training: Training,
    clients: int,
    seed: int,
) -> float:
    """Trains some clients from the earlier weights, stores their average and scores it."""
    femnist, random = Femnist(source), np.random.default_rng([seed, number])
    weights = np.load(earlier.location) if earlier else network.initial(random)
    drawn = [femnist.client(i) for i in random.permutation(len(femnist.clients))[:clients].tolist()]

    def train(client: tuple[tuple[Array, Array], np.random.Generator]) -> Array:
        (pixels, y), own_random = client
        return descend(network, weights, ink(pixels), y, training, own_random)

    trained = list(spread(train, zip(drawn, random.spawn(len(drawn)), strict=True)))
    weights = np.average(trained, axis=0, weights=[len(y) for _, y in drawn]).astype(np.float32)
    np.save(folder / "weights.npy", weights)
    return accuracy(network, weights, femnist)


def descend(
    network: Network,
    weights: Array,
    x: Array,
    y: Array,
    training: Training,
    random: np.random.Generator,
) -> Array:
    for _ in range(training.epochs):
        order = random.permutation(len(y))
        for batch in np.split(order, range(training.batch_size, len(y), training.batch_size)):
            weights = weights - training.learning_rate * network.gradient(
                weights, x[batch], y[batch]
            )
    return weights


def accuracy(network: Network, weights: Array, femnist: Femnist) -> float:
    """Returns the percentage right of all test samples, which no partition changes."""
    samples = (sample for trainer in femnist.trainers for sample in femnist.test(trainer)())
    pixels, y = map(np.array, zip(*samples, strict=True))
    return 100 * float(np.mean(network.predict(weights, ink(pixels)) == y))


def ink(pixels: Array) -> Array:
    """Returns 1 where the pen was and 0 on the paper."""
    return 1 - pixels
