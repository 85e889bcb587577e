"""Which of the hundreds of metrics that may be found in a run's logs are worth seeing first."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from runner.storage.curves import Number

_TIMING = re.compile(r"(^|[^a-z])((run)?time|seconds?|secs?|throughput|mem|memory)($|[^a-z])")
_BOOKKEEPING = re.compile(
    r"(^|[^a-z])(epoch$|steps?$|lr|learning.rate|norm|momentum|flos|samples|tokens|hp_metric)"
)
_HELD_OUT = re.compile(r"(^|[^a-z])(e?val|valid|validation|test|dev|metrics)($|[^a-z])")
_SCORE = re.compile(r"(^|[^a-z])(acc|top.?1|f1|map|m?iou|auc|auroc|bleu|rouge|wer|psnr|perplexity)")


def is_timing(name: str) -> bool:
    """Says whether a name tells of speed or memory, which differ between two equal runs."""
    return bool(_TIMING.search(name.lower()))


def useful_first(names: Collection[str], found: Collection[str]) -> list[str]:
    """Orders names: those that the code gave, then scores and losses on held-out data."""
    found = set(found)
    return sorted(names, key=lambda name: _place(name) if name in found else ())


def as_metrics(
    values: Mapping[str, Number], found: Collection[str], settings: Mapping[str, Any]
) -> dict[str, Number]:
    """Orders last values, and leaves out a found one, such as `lr`, that would hide a setting."""
    hiding = {name for name in found if type(settings.get(name)) in (int, float)}
    return {name: values[name] for name in useful_first(values, found) if name not in hiding}


def _place(name: str) -> tuple[int, ...]:
    lower = name.lower()
    is_aside = is_timing(lower) or bool(_BOOKKEEPING.search(lower))
    is_result = bool(_SCORE.search(lower)) or "loss" in lower
    depth = len(re.findall(r"[/_.]", lower))
    return is_aside, not is_result, not _HELD_OUT.search(lower), depth, "loss" in lower
