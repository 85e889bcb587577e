"""The rows of a table of URLs, as blocks whose images are downloaded as they are read."""

import hashlib
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from runner import File
from runner_tasks.datasets.download_rules import Limits
from runner_tasks.datasets.labels import Tag
from runner_tasks.imaging.formats import BadImage, extension_by_content
from runner_tasks.shards.samples import Field, Sample


class Link(NamedTuple):
    key: str
    url: str
    tag: Tag
    columns: bytes
    caption: str | None


@dataclass(frozen=True)
class Links:
    """Consecutive rows, or those of them that are asked for again."""

    links: tuple[Link, ...]
    limits: Limits
    attempt: int = 1
    """It makes a retry other work than the attempt before, which is reused."""

    def count_tags(self) -> tuple[Counter[Tag], dict[Tag, str]]:
        keys = {link.tag: link.url for link in reversed(self.links)}
        return Counter(link.tag for link in self.links), keys

    def resolved(self, tags: dict[Tag, Tag]) -> "Links":
        kept = (link._replace(tag=tags[link.tag]) for link in self.links if link.tag in tags)
        return replace(self, links=tuple(kept))

    def again(self, positions: Collection[int]) -> "Links":
        return Links(tuple(self.links[at] for at in positions), self.limits, self.attempt + 1)

    def read(self, scratch: Path | None = None) -> Iterator[tuple[Tag, Sample]]:
        from runner_tasks.datasets.downloads import download  # which takes long to import

        bodies = download([link.url for link in self.links], self.limits, scratch)
        for number, (link, body) in enumerate(zip(self.links, bodies, strict=True)):
            sample = Sample(link.key, progress=number / len(self.links))
            known = json.loads(link.columns or b"{}")
            if fault := body if isinstance(body, BadImage) else _wrong_checksum(body, known):
                sample.fault = fault
            elif isinstance(body, bytes):
                sample.fields.append(Field(extension_by_content(body) or "jpg", body))
                if link.caption is not None:
                    sample.fields.append(Field("txt", link.caption.encode(errors="replace")))
                sample.fields.append(Field("json", json.dumps({"url": link.url} | known).encode()))
            yield link.tag, sample

    def source(self, position: int) -> File:
        link = self.links[position]
        return File(link.url if "://" in link.url else f"url:{link.url}", f"{link.key}.jpg")

    def __str__(self) -> str:
        return f"the {len(self.links):,} links from {self.source(0)}"


def in_blocks(links: Sequence[Link], limits: Limits, size: int) -> list[Links]:
    return [Links(tuple(links[at : at + size]), limits) for at in range(0, len(links), size)]


def _wrong_checksum(body: bytes, known: dict[str, object]) -> BadImage | None:
    for name, stated in known.items():
        if name.lower() in ("sha256", "md5") and isinstance(stated, str) and stated:
            found = hashlib.new(name.lower(), body, usedforsecurity=False)
            # Open Images has base64, and so has a Parquet column of bytes by now.
            if stated.lower() != found.hexdigest() and stated != b64encode(found.digest()).decode():
                return BadImage("wrong checksum", f"its {name} is {found.hexdigest()}")
    return None
