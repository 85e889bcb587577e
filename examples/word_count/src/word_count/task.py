"""The work itself."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

from runner import File, Run

from .plugin import Settings


def count(settings: Settings, run: Run) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for done in run.map(count_file, settings.data.in_.files(), min_length=settings.min_length):
        counts.update(json.loads(done.file("counts.json").read_text()))
    with run.output("counts").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("word", "count"), *counts.most_common()])
    return {"words": counts.total()}


def count_file(file: File, folder: Path, min_length: int) -> None:
    """One unit: it runs in a worker, and only once for the same file, arguments and code."""
    words = re.findall(r"\w+", file.read_text().lower())
    counts = Counter(word for word in words if len(word) >= min_length)
    (folder / "counts.json").write_text(json.dumps(counts))
