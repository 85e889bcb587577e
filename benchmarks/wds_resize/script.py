"""The usual script: a pool reads and resizes the shards, and the parent writes the samples.

python -m benchmarks.wds_resize.script RESIZER SHARDS OUTPUT WORKERS
"""

import io
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import webdataset

SIZE, DROP_BELOW, QUALITY = 224, 64, 75

Resize = Callable[[bytes], bytes | None]


def pillow() -> Resize:
    from PIL import Image

    def resize(data: bytes) -> bytes | None:
        image = Image.open(io.BytesIO(data)).convert("RGB")
        if min(image.size) < DROP_BELOW:
            return None
        if (long := max(image.size)) > SIZE:
            size = (max(1, SIZE * image.width // long), max(1, SIZE * image.height // long))
            image = image.resize(size, Image.Resampling.BICUBIC)
        square = Image.new("RGB", (SIZE, SIZE), "white")
        square.paste(image, ((SIZE - image.width) // 2, (SIZE - image.height) // 2))
        square.save(stream := io.BytesIO(), "JPEG", quality=QUALITY)
        return stream.getvalue()

    return resize


def img2dataset() -> Resize:
    import cv2
    from img2dataset.resizer import Resizer

    cv2.setNumThreads(1)
    resizer = Resizer(SIZE, "border", True, encode_quality=QUALITY, min_image_size=DROP_BELOW)
    return lambda data: resizer(io.BytesIO(data))[0]


def pyvips() -> Resize:
    import pyvips

    pyvips.concurrency_set(1)
    pyvips.cache_set_max(0)

    def resize(data: bytes) -> bytes:
        image = pyvips.Image.thumbnail_buffer(data, SIZE, height=SIZE, size="down")
        square = image.colourspace("srgb").gravity("centre", SIZE, SIZE, extend="white")
        return bytes(square.jpegsave_buffer(Q=QUALITY, keep=0))

    return resize


def resize_shard(resizer: str, shard: Path) -> list[dict[str, Any]]:
    resize = {"pillow": pillow, "img2dataset": img2dataset, "pyvips": pyvips}[resizer]()
    notes = {"width": SIZE, "height": SIZE}
    return [
        {"__key__": sample["__key__"], "jpg": image, "txt": sample["txt"], "json": notes}
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False)
        if (image := resize(sample["jpg"]))
    ]


def main(resizer: str, shards: str, output: str, workers: str) -> None:
    with (
        Pool(int(workers)) as pool,
        webdataset.ShardWriter(f"{output}/%05d.tar", maxcount=10_000, verbose=0) as writer,
    ):
        for samples in pool.imap(partial(resize_shard, resizer), sorted(Path(shards).iterdir())):
            for sample in samples:
                writer.write(sample)


if __name__ == "__main__":
    main(*sys.argv[1:])
