"""How the samples are spread over trainers, writers and classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from .store import CLASSES, Part

Stats = dict[str, list[dict[str, Any]]]


def count_samples(parts: Iterable[tuple[Part, list[int]]]) -> Stats:
    """Returns the tables of trainers, writers and classes, from each part's counts by label."""
    by_trainer: dict[int, Counter[str]] = defaultdict(Counter)
    by_writer: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    by_class: list[Counter[str]] = [Counter() for _ in CLASSES]
    for part, classes in parts:
        by_trainer[part.trainer][part.split] += sum(part.samples)
        for writer, samples in zip(part.writers, part.samples, strict=True):
            by_writer[part.trainer, writer][part.split] += samples
        for counts, samples in zip(by_class, classes, strict=True):
            counts[part.split] += samples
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
            {"label": label, "character": CLASSES[label], **_splits(counts)}
            for label, counts in enumerate(by_class)
        ],
    }


def totals(stats: Stats) -> dict[str, float]:
    return {
        "train_samples": sum(row["train"] for row in stats["trainers"]),
        "test_samples": sum(row["test"] for row in stats["trainers"]),
        "writers": len({row["writer"] for row in stats["writers"]}),
        "trainers": len(stats["trainers"]),
    }


def _splits(counts: Counter[str]) -> dict[str, int]:
    return {"train": counts["train"], "test": counts["test"]}
