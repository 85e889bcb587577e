"""Resizing with `datasets.map` and the usual script's Pillow code, from Parquet to Arrow files.

python -m benchmarks.wds_resize.hugging_face FOLDER OUTPUT WORKERS
"""

import os
import sys
from pathlib import Path

from benchmarks.wds_resize.script import pillow


def main(folder: str, output: str, workers: str) -> None:
    os.environ.update(HF_HOME=output, HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    import datasets

    files, resize = sorted(map(str, Path(folder).iterdir())), pillow()
    dataset = datasets.Dataset.from_parquet(files, num_proc=int(workers))
    dataset.cast_column("image", datasets.Image(decode=False)).map(
        lambda row: {"image": {"bytes": resize(row["image"]["bytes"]), "path": None}},
        num_proc=int(workers),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
