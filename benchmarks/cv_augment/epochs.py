"""Whole epochs of RandomResizedCrop, flip and normalising, as a training would take them.

python -m benchmarks.cv_augment.epochs torchvision|dali|loader|cached PHOTOS WORKERS

It prints each epoch's seconds. The first includes listing the files and starting the workers, but
not the caller's imports, which a training pays for anyway.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

EPOCHS, BATCH, CROP = 2, 256, 224
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

Start = Callable[[], Iterable[Any]]


def torchvision(root: str, workers: int) -> Start:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(CROP),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD, inplace=True),
    ]
    return lambda: DataLoader(
        datasets.ImageFolder(root, transforms.Compose(steps)),
        BATCH,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
    )


def dali(root: str, workers: int) -> Start:
    """DALI's CPU pipeline, whose decoder reads only the crop."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH, num_threads=workers, device_id=None)
    def steps() -> Any:
        files, labels = fn.readers.file(file_root=root, shuffle_after_epoch=True, name="files")
        images = fn.decoders.image_random_crop(files, random_area=[0.08, 1], num_attempts=10)
        images = fn.resize(images, size=[CROP, CROP])
        flip = fn.random.coin_flip()
        return fn.crop_mirror_normalize(images, mean=255 * MEAN, std=255 * STD, mirror=flip), labels

    class Epochs:
        def __init__(self) -> None:
            self._pipeline = steps()
            self._pipeline.build()

        def __iter__(self) -> Iterator[Any]:
            for _ in range(0, self._pipeline.epoch_size("files"), BATCH):
                yield [each.as_tensor() for each in self._pipeline.run()]

    return Epochs


def loader(root: str, workers: int, cache: bool = False) -> Start:
    from runner_tasks.cv_augment import Loader, Transform

    transform = Transform.preset("inception")
    return partial(Loader, root, transform=transform, shuffle=True, workers=workers, cache=cache)


def main(kind: str, root: str, workers: str) -> None:
    kinds = {"torchvision": torchvision, "dali": dali, "loader": loader}
    start = (kinds | {"cached": partial(loader, cache=True)})[kind](root, int(workers))
    began = time.perf_counter()
    batches = start()
    for _ in range(EPOCHS):
        for images, _ in batches:
            np.asarray(images).max()
        ended = time.perf_counter()
        print(ended - began)
        began = ended


if __name__ == "__main__":
    main(*sys.argv[1:])
