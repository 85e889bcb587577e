"""Deals samples out to clients: by writer, evenly at random, or by Dirichlet shares of classes.

Here a sample is its row in all of a split's arrays, taken one after another in the index's order.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .store import CLASSES, SPLITS, Part, Partition, Scheme, Split

Integers = NDArray[np.int64]
Owners = dict[Split, Integers]
"""Each sample's client, or -1 for a test sample whose writer has nothing to train on."""


def by_writer(parts: Sequence[Part]) -> Partition:
    """Makes each writer with training samples a client, whichever files hold their samples."""
    names, owners = _writers(parts)
    return _grouped("writer", names, owners)


def deal(
    parts: Sequence[Part],
    labels: Mapping[Split, Integers],
    scheme: Scheme,
    clients: int | None,
    alpha: float,
    seed: int,
) -> Partition:
    """Gives every training sample to one client and every client a sample, or raises ValueError."""
    if scheme == "writer" and clients is None:
        return by_writer(parts)
    writers, owners = _writers(parts)
    count = clients or len(writers)
    most = len(writers) if scheme == "writer" else len(labels["train"])
    if not most:
        raise ValueError(f"partition={scheme} needs training samples, and data.in has none")
    if count > most:
        what = "writers with training samples" if scheme == "writer" else "training samples"
        raise ValueError(f"clients={count} is more than the {most:,} {what}; ask for fewer")
    random = np.random.default_rng(seed)
    if scheme == "writer":
        client_of_writer = np.append(random.permutation(len(writers)) % count, -1)
        owners = {split: client_of_writer[owners[split]] for split in SPLITS}
    elif scheme == "iid":
        owners = {split: random.permutation(len(labels[split])) % count for split in SPLITS}
    else:
        shares = random.dirichlet(np.full(count, alpha), len(CLASSES))
        owners = {split: _by_shares(labels[split], shares, random) for split in SPLITS}
        _fill_empty(owners["train"], count, random)
    return _grouped(scheme, [f"client_{number}" for number in range(count)], owners)


def _writers(parts: Sequence[Part]) -> tuple[list[str], Owners]:
    names: dict[Split, list[str]] = {split: [] for split in SPLITS}
    counts: dict[Split, list[int]] = {split: [] for split in SPLITS}
    for part in parts:
        names[part.split] += part.writers
        counts[part.split] += part.samples
    training = zip(names["train"], counts["train"], strict=True)
    clients = list(dict.fromkeys(name for name, count in training if count))
    numbers = {name: number for number, name in enumerate(clients)}
    return clients, {
        split: np.array([numbers.get(name, -1) for name in names[split]], int).repeat(counts[split])
        for split in SPLITS
    }


def _by_shares(
    labels: Integers, shares: NDArray[np.float64], random: np.random.Generator
) -> Integers:
    """Splits each class in its shares, to within one sample for each client."""
    owners = np.empty(len(labels), np.int64)
    for label, own in enumerate(shares):
        rows = random.permutation(np.flatnonzero(labels == label))
        # Evenly spaced points with a random start, so that rounding favours no client.
        points = (np.arange(len(rows)) + random.random()) / len(rows)
        owners[rows] = np.searchsorted(np.cumsum(own)[:-1], points)
    return owners


def _fill_empty(owners: Integers, count: int, random: np.random.Generator) -> None:
    """Moves one sample to each client that has none, out of those that others can spare."""
    served, first_rows = np.unique(owners, return_index=True)
    empty = np.setdiff1d(np.arange(count), served)
    spare = np.delete(np.arange(len(owners)), first_rows)
    owners[random.choice(spare, len(empty), replace=False)] = empty


def _grouped(scheme: Scheme, names: list[str], owners: Owners) -> Partition:
    rows, samples = {}, {}
    for split, own in owners.items():
        unowned, *samples[split] = np.bincount(own + 1, minlength=len(names) + 1).tolist()
        rows[split] = np.argsort(own, kind="stable")[unowned:]
    return Partition(scheme, names, samples, rows)
