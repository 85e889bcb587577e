"""What no resizer can skip: entropy decoding and encoding, with no files and no resampling.

python -m benchmarks.wds_resize.floor SHARDS COUNT WORKERS
"""

import sys
import tarfile
from functools import partial
from itertools import cycle, islice
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import simplejpeg

_DISTINCT = 250


def codecs_only(shard: Path, count: int) -> None:
    with tarfile.open(shard) as tar:
        files = (tar.extractfile(member) for member in tar if member.name.endswith(".jpg"))
        images = [file.read() for file in islice(files, _DISTINCT) if file]
    square = np.full((224, 224, 4), 255, np.uint8)
    content = simplejpeg.decode_jpeg(images[0], "RGBX", min_height=168, min_width=224)[:168, :224]
    square[: content.shape[0], : content.shape[1]] = content
    for data in islice(cycle(images), count):
        # At an eighth of the size, a block's inverse transform is just its first coefficient.
        simplejpeg.decode_jpeg(data, "RGBX", min_height=1, min_width=1, strict=False)
        simplejpeg.encode_jpeg(square, 75, "RGBX", "420")


def main(shards: str, count: str, workers: str) -> None:
    with Pool(int(workers)) as pool:
        share = int(count) // int(workers)
        pool.map(partial(codecs_only, min(Path(shards).iterdir())), [share] * int(workers))


if __name__ == "__main__":
    main(*sys.argv[1:])
