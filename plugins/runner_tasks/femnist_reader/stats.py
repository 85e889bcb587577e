"""How the samples are spread over clients, trainers, writers and classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .store import CLASSES, SPLITS, Part, Partition, Split

Stats = dict[str, list[dict[str, Any]]]


def classes_by_client(partition: Partition, labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Counts the training samples, with a row for each client and a column for each class."""
    clients = len(partition.clients)
    owners = np.arange(clients).repeat(partition.samples["train"])
    cells = owners * len(CLASSES) + labels[partition.rows["train"]]
    return np.bincount(cells, minlength=clients * len(CLASSES)).reshape(clients, len(CLASSES))


def count_samples(
    parts: Iterable[Part], labels: Mapping[Split, NDArray[np.int64]], partition: Partition
) -> Stats:
    """Returns the tables of `stats.json`."""
    by_trainer: dict[int, Counter[str]] = defaultdict(Counter)
    by_writer: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for part in parts:
        by_trainer[part.trainer][part.split] += sum(part.samples)
        for writer, samples in zip(part.writers, part.samples, strict=True):
            by_writer[part.trainer, writer][part.split] += samples
    by_class = {s: np.bincount(labels[s], minlength=len(CLASSES)).tolist() for s in SPLITS}
    classes_held = np.count_nonzero(classes_by_client(partition, labels["train"]), axis=1).tolist()
    writers = Counter(trainer for trainer, _ in by_writer)
    return {
        "trainers": [
            {"trainer": trainer, "writers": writers[trainer], **_splits(counts)}
            for trainer, counts in sorted(by_trainer.items())
        ],
        "writers": [
            {"trainer": trainer, "writer": writer, **_splits(counts)}
            for (trainer, writer), counts in sorted(by_writer.items())
        ],
        "classes": [
            {"label": label, "character": character, **{s: by_class[s][label] for s in SPLITS}}
            for label, character in enumerate(CLASSES)
        ],
        "clients": [
            {"client": number, "name": name, "classes": classes_held[number]}
            | {split: partition.samples[split][number] for split in SPLITS}
            for number, name in enumerate(partition.clients)
        ],
    }


def totals(stats: Stats) -> dict[str, float]:
    return {
        "train_samples": sum(row["train"] for row in stats["trainers"]),
        "test_samples": sum(row["test"] for row in stats["trainers"]),
        "writers": len({row["writer"] for row in stats["writers"]}),
        "clients": len(stats["clients"]),
        "trainers": len(stats["trainers"]),
    }


def _splits(counts: Counter[str]) -> dict[str, int]:
    return {"train": counts["train"], "test": counts["test"]}
