"""The usual script: OpenCV processes put each array on one queue, and the parent makes batches.

python -m benchmarks.cv_augment.script queue|torch|loader|zeros PHOTOS WORKERS [OUTPUT]

`torch` and `loader` are the same job with PyTorch's DataLoader and with ours, and `zeros` only
writes. Without OUTPUT, each batch is read once and dropped, as training would.
"""

import os
import random
import sys
from collections.abc import Iterator
from multiprocessing import Process, Queue
from pathlib import Path
from typing import Any

import numpy as np

MIN_SIZE, CROP, BATCH = 256, 224, 256
MEAN = np.array([104, 117, 124], np.float32)

Labelled = tuple[Path, int]
Batches = Iterator[tuple[Any, Any]]


def labelled(root: Path) -> list[Labelled]:
    folders = enumerate(sorted(root.iterdir()))
    return [(path, label) for label, folder in folders for path in sorted(folder.iterdir())]


def transformed(path: Path) -> np.ndarray:
    import cv2

    cv2.setNumThreads(1)
    image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)
    height, width = (round(side * MIN_SIZE / min(image.shape[:2])) for side in image.shape[:2])
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC)
    x, y = random.randint(0, width - CROP), random.randint(0, height - CROP)
    image = image[y : y + CROP, x : x + CROP][:, :: random.choice((1, -1))]
    return image.astype(np.float32).transpose(2, 0, 1) - MEAN[:, None, None]


def _feed(share: list[Labelled], results: "Queue[Any]") -> None:
    for path, label in share:
        results.put((transformed(path), label))


def queue(root: Path, workers: int) -> Batches:
    files, results = labelled(root), Queue(BATCH)
    processes = [Process(target=_feed, args=(files[n::workers], results)) for n in range(workers)]
    for process in processes:
        process.start()
    for start in range(0, len(files), BATCH):
        images, labels = zip(*(results.get() for _ in files[start : start + BATCH]), strict=True)
        yield np.array(images), np.array(labels)
    for process in processes:
        process.join()


class _Dataset(list[Labelled]):
    def __getitem__(self, index: Any) -> Any:
        path, label = super().__getitem__(index)
        return transformed(path), label


def torch(root: Path, workers: int) -> Batches:
    from torch.utils.data import DataLoader

    for images, labels in DataLoader(_Dataset(labelled(root)), BATCH, num_workers=workers):
        yield images.numpy(), labels.numpy()


def loader(root: Path, workers: int) -> Batches:
    from runner_tasks.cv_augment import Loader, Transform

    with Loader(root, transform=Transform(mean=MEAN), workers=workers) as batches:
        yield from batches


def zeros(root: Path, workers: int) -> Batches:
    batch, count = np.full((BATCH, 3, CROP, CROP), 0, np.float32), len(labelled(root))
    for start in range(0, count, BATCH):
        yield batch[: count - start], np.zeros(min(BATCH, count - start), np.int64)


def main(kind: str, photos: str, workers: str, output: str | None = None) -> None:
    source = {"queue": queue, "torch": torch, "loader": loader, "zeros": zeros}[kind]
    batches = source(Path(photos), int(workers))
    for number, (images, labels) in enumerate(batches):
        if output is None:
            images.max()
            continue
        for name, array in (("images", images), ("labels", labels)):
            with Path(output, f"{name}-{number:05}.npy").open("wb") as stream:
                np.save(stream, array)
                stream.flush()
                os.fsync(stream.fileno())


if __name__ == "__main__":
    main(*sys.argv[1:])
