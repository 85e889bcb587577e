"""Writes shards whose bytes depend on their samples alone."""

import json
import tarfile
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

from runner_tasks.shards.samples import Sample
from runner_tasks.shards.tar import BLOCK

_TEMPLATE = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)  # mode 644, owned by 0, from 1970
_TEMPLATE_SUM = int(_TEMPLATE[148:154], 8) - sum(_TEMPLATE[124:135])


@dataclass(frozen=True)
class Shard:
    name: str
    samples: int
    size: int


def shard_name(number: int) -> str:
    return f"{number:05}.tar"


def offsets_file(shard: Path) -> Path:
    """Returns the file that holds where each sample starts, and the last ends, in 64 bits each."""
    return shard.with_suffix(".offsets")


def write_shards(samples: Iterable[Sample], folder: Path, max_samples: int) -> list[Shard]:
    """Writes as many shards as it takes, and none for no samples."""
    rest, numbers = iter(samples), count()
    return [
        _write(chain([first], islice(rest, max_samples - 1)), folder / shard_name(next(numbers)))
        for first in rest
    ]


def write_indexes(shards: Sequence[Shard], folder: Path) -> None:
    """Writes `index.json` for wids, and `sizes.json` for OpenCLIP and its relatives."""
    listing = [{"url": s.name, "nsamples": s.samples, "filesize": s.size} for s in shards]
    index = {"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": listing}
    sizes = {shard.name: shard.samples for shard in shards}
    for name, content in (("index.json", index), ("sizes.json", sizes)):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _write(samples: Iterable[Sample], path: Path) -> Shard:
    offsets = array("Q", [0])
    with path.open("wb", buffering=1 << 20) as stream:
        for sample in samples:
            for field in sample.fields:
                size = len(field.data)
                name = f"{sample.key}.{field.name}"
                stream.writelines((_header(name, size), field.data, bytes(-size % BLOCK)))
            offsets.append(stream.tell())
        offsets_file(path).write_bytes(offsets)
        # A tar ends with two empty blocks, and more up to a whole record.
        stream.write(bytes(2 * BLOCK + -(stream.tell() + 2 * BLOCK) % tarfile.RECORDSIZE))
        return Shard(path.name, len(offsets) - 1, stream.tell())


def _header(name: str, size: int) -> bytes:
    """Returns a member's header: ustar with a fixed time and owner, or PAX for a long name."""
    if len(path := name.encode(errors="surrogateescape")) <= 100:
        length = b"%011o" % size
        checksum = b"%06o" % (_TEMPLATE_SUM + sum(path) + sum(length))
        parts = (_TEMPLATE[len(path) : 124], length, _TEMPLATE[135:148], checksum, _TEMPLATE[154:])
        return path + b"".join(parts)
    info = tarfile.TarInfo(name)
    info.size = size
    try:
        return info.tobuf(tarfile.USTAR_FORMAT, "utf-8")
    except ValueError:
        return info.tobuf(tarfile.PAX_FORMAT, "utf-8")
