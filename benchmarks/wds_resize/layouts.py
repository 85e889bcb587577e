"""Writes the same photos in each layout of a dataset."""

import csv
import gzip
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow
import pyarrow.parquet

from benchmarks import photos
from benchmarks.timing import DATA


def write_tar(folder: Path, images: Sequence[bytes], count: int) -> Path:
    return photos.write_shards(str(folder.relative_to(DATA)), images, count, shards=1) / "000.tar"


def write_gzipped_tar(folder: Path, images: Sequence[bytes], count: int) -> Path:
    with (
        write_tar(folder, images, count).open("rb") as plain,
        gzip.open(folder / "a.tgz", "wb", 0) as packed,
    ):
        shutil.copyfileobj(plain, packed)
    return folder / "a.tgz"


def write_folders(folder: Path, images: Sequence[bytes], count: int) -> Path:
    for number in range(count):
        (path := folder / "images" / f"{number % 10}/{number}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(images[number % len(images)])
    return folder / "images"


def write_csv(folder: Path, images: Sequence[bytes], count: int) -> Path:
    paths = write_folders(folder, images, count).glob("*/*")
    (folder / "a.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths))
    return folder / "a.csv"


def write_parquet(
    folder: Path, images: Sequence[bytes], count: int, files: int = 1, group: int = 100
) -> Path:
    """Writes captioned files as Hugging Face does, by default in row groups of 100."""
    folder.mkdir(parents=True)
    features = {"image": {"_type": "Image"}, "text": {"_type": "Value", "dtype": "string"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for file in range(files):
        # Bytes after a JPEG's end make each distinct, or Parquet would store repeats only once.
        rows = [
            {
                "image": {"bytes": images[n % len(images)] + b"%d" % n, "path": f"{n}.jpg"},
                "text": f"photo {n}",
            }
            for n in range(count * file // files, count * (file + 1) // files)
        ]
        table = pyarrow.Table.from_pylist(rows, metadata=metadata)
        path = folder / f"train-{file:05}-of-{files:05}.parquet"
        pyarrow.parquet.write_table(table, path, row_group_size=group)
    return folder


def write_tables(folder: Path, count: int) -> list[Path]:
    """Writes one table in each format. Only its first image exists, which is enough to open it."""
    rows = [
        {
            "path": f"images/n{n % 1000:08}/n{n % 1000:08}_{n}.JPEG",
            "label": f"n{n % 1000:08}",
            "split": "val" if n % 21 == 0 else "train",
            "author": f"user {n % 7919}",
            "score": n / count,
        }
        for n in range(count)
    ]
    (first := folder / str(rows[0]["path"])).parent.mkdir(parents=True)
    first.touch()
    with (folder / "table.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])
    (folder / "table.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "table.txt").write_text("".join(f"{row['path']} {row['label']}\n" for row in rows))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "table.parquet")
    return sorted(folder.glob("table.*"))


WRITERS: dict[str, Callable[[Path, Sequence[bytes], int], Path]] = {
    "tar": write_tar,
    "gzipped tar": write_gzipped_tar,
    "shuffled": write_tar,
    "folders": write_folders,
    "table": write_csv,
    "Parquet": write_parquet,
    "one row group": lambda folder, images, count: write_parquet(
        folder, images, count, group=count
    ),
}
