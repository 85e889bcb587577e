"""Images in LMDB, under the keys `num-samples`, `image-000000001` and `label-000000001`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import lmdb  # type: ignore[import-not-found]

from runner import File, Refused
from runner_tasks.datasets import Entry, Layout


class Lmdb(Layout):
    def claim(self, files: Sequence[File]) -> list[File]:
        return [file for file in files if PurePath(file.name).name in ("data.mdb", "lock.mdb")]

    def entries(self, files: Sequence[File]) -> Iterator[Entry]:
        for file in (each for each in files if each.name.endswith("data.mdb")):
            with _records(file) as records:
                if (count := records.get(b"num-samples")) is None:
                    raise Refused(f"{file} has no key num-samples, so it is no dataset of images")
                for number in range(1, int(count) + 1):
                    label = records.get(b"label-%09d" % number, b"").decode()
                    yield Entry(f"image-{number:09}", file, label=label or None)

    def read(self, file: File, keys: Sequence[str]) -> Iterator[dict[str, bytes]]:
        with _records(file) as records:
            for key in keys:
                image = records.get(key.encode())
                yield {"jpg": image} if image else {}


@contextmanager
def _records(file: File) -> Iterator[Any]:
    if file.path is None:
        raise Refused(f"{file} is not a local file, which LMDB needs; download it first")
    # Without a lock, reading changes none of the input's files.
    database = lmdb.open(str(file.path), subdir=False, readonly=True, lock=False)
    with database, database.begin() as records:
        yield records
