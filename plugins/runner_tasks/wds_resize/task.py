"""Resizes every part of the dataset, settles labels and order, and numbers the shards."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner import Done, Failed, Refused, Run
from runner_tasks.datasets.dataset import Dataset, Outline
from runner_tasks.datasets.labels import Tag, count_rows, write_counts
from runner_tasks.datasets.tars import Survey, Tar
from runner_tasks.shards.rejections import RejectionLog, noted_in, skipped
from runner_tasks.shards.writer import offsets_file, shard_name, write_indexes
from runner_tasks.wds_resize import repack
from runner_tasks.wds_resize.recipe import TOO_SMALL, Recipe
from runner_tasks.wds_resize.settings import Settings
from runner_tasks.wds_resize.units import (
    TAGS,
    Part,
    Resized,
    provisional,
    resizing,
    written_tags,
)

Units = list[Done[Resized]]


def check(settings: Settings) -> None:
    if not settings.dataset.tars:
        settings.dataset.outline({})


def resize(settings: Settings, run: Run) -> dict[str, float]:
    dataset, recipe = settings.dataset, Recipe(**settings.image.model_dump())
    if dataset.tars and not recipe.field:
        recipe = replace(recipe, field=settings.data.image)
    # What tars hold is known only once they have been read.
    outline = None if dataset.tars else _explain(dataset, [], run)
    with run.output("rejected").open("w") as stream:
        rejections = RejectionLog(stream)
        first = _resize_all(settings, recipe, run, rejections)
    _log_warnings(first.units, run)
    outline = outline or _explain(dataset, first.units, run)

    units, counts = _relabel(first.units, outline, settings, run)
    units = _reorder(units, settings, run)
    _publish(units, recipe, outline.classes, run)
    write_counts(count_rows(counts, outline.classes), run.output("counts"))
    if outline.classes:
        run.output("classes").write_text(json.dumps(outline.classes, indent=2) + "\n")

    metrics = _metrics(first, counts.total(), rejections)
    if first.stopped_by or not counts:
        raise Failed(first.stopped_by or rejections.why_nothing_is_left(), metrics=metrics)
    if metrics["unreadable"]:
        run.log.warning(skipped(int(metrics["unreadable"])))
    return metrics


@dataclass
class _FirstPass:
    units: Units = field(default_factory=list)
    computed: int = 0
    """Samples read by the units that weren't reused."""
    seconds: float = 0.0
    stopped_by: str | None = None


@dataclass(frozen=True)
class _Parts:
    """A dataset's parts, made lazily. The progress bar needs their number."""

    dataset: Dataset
    size: int

    def __len__(self) -> int:
        whole = len(self.dataset.tars) + len(self.dataset.blocks)
        return whole + -(-len(self.dataset.rows) // self.size)

    def __iter__(self) -> Iterator[Part]:
        yield from self.dataset.tars
        yield from self.dataset.blocks
        yield from self.dataset.files(self.size)


def _resize_all(settings: Settings, recipe: Recipe, run: Run, log: RejectionLog) -> _FirstPass:
    size, first, started = settings.shards.max_samples, _FirstPass(), time.perf_counter()
    for done in run.map(resizing, _Parts(settings.dataset, size), recipe=recipe, max_samples=size):
        read = sum(shard.samples for shard in done.value.shards)
        for rejection in noted_in(done.folder):
            read += 1
            log.add(source := done.unit.source(rejection.position), rejection)
            # Decided here and not in the unit, so that a rerun with on_bad=skip reuses the work.
            if settings.on_bad == "fail" and rejection.reason != TOO_SMALL:
                message = f"{rejection.explain(source)}; on_bad=skip would leave it out"
                first.stopped_by = first.stopped_by or message
        # A part of many files is large, and is no longer needed.
        first.units.append(done if isinstance(done.unit, Tar) else replace(done, unit=None))
        first.computed += 0 if done.reused else read
        if first.stopped_by:
            break
    first.seconds = time.perf_counter() - started
    return first


def _explain(dataset: Dataset, units: Units, run: Run) -> Outline:
    """Logs what was understood of the dataset, and returns that."""
    try:
        outline = dataset.outline({d.unit: Survey.load(d.folder) for d in units if d.unit})
    except Refused as refusal:
        raise Failed(str(refusal)) from None
    run.log.info(outline.summary)
    for warning in outline.warnings:
        run.log.warning(warning)
    return outline


def _relabel(
    units: Units, outline: Outline, settings: Settings, run: Run
) -> tuple[Units, Counter[Tag]]:
    """Rewrites the shards whose labels weren't final. Also returns the samples of each tag."""
    counts, pending = Counter[Tag](), {}
    for number, done in enumerate(units):
        written = written_tags(done.folder)
        final = {tag: outline.resolve(done.unit, tag) if done.unit else tag for tag in written}
        resolved = {tag: new for tag, new in final.items() if new}
        for tag, new in resolved.items():
            counts[new] += written[tag]
        if any(new != provisional(tag) for tag, new in final.items()):
            shards = tuple(done.file(shard.name) for shard in done.value.shards)
            pending[number] = repack.Relabel(shards, done.file(TAGS), resolved)
    if not pending:
        return units, counts
    size = settings.shards.max_samples
    redone = _all(run.map(repack.relabelling, [*pending.values()], max_samples=size), len(pending))
    by_number = dict(zip(pending, redone, strict=True))
    return [by_number.get(number, done) for number, done in enumerate(units)], counts


def _reorder(units: Units, settings: Settings, run: Run) -> Units:
    shards = [
        repack.Piece(done.file(s.name), done.file(offsets_file(Path(s.name)).name), 0, s.samples)
        for done in units
        for s in done.value.shards
    ]
    size, renumber = settings.shards.max_samples, settings.shards.repack
    if settings.shards.shuffle:
        total = sum(shard.stop for shard in shards)
        places = [range(start, min(start + size, total)) for start in range(0, total, size)]
        results = run.map(repack.shuffling, places, shards=shards, seed=run.seed, renumber=renumber)
        _log_warnings(units := _all(results, len(places)), run)
    elif renumber:
        packs = list(repack.packs(shards, size))
        units = _all(run.map(repack.repacking, packs), len(packs))
    return units


def _all(results: Iterable[Done[Resized]], expected: int) -> Units:
    if len(units := list(results)) < expected:
        raise Failed("the resized shards couldn't be rewritten; run the command again")
    return units


def _log_warnings(units: Sequence[Done[Resized]], run: Run) -> None:
    counts, keys = Counter[str](), dict[str, str]()
    for done in units:
        for warning, (count, key) in done.value.warnings.items():
            counts[warning] += count
            keys.setdefault(warning, key)
    for warning, count in counts.most_common(10):
        run.log.warning(f"samples such as {keys[warning]} ({count:,} in all) {warning}")


def _publish(units: Units, recipe: Recipe, classes: dict[str, int], run: Run) -> None:
    from runner_tasks.wds_resize.preview import save_preview  # the workers needn't wait for Pillow

    if not (made := [(done, shard) for done in units for shard in done.value.shards]):
        return
    folder = run.output("shards")
    numbered = [replace(shard, name=shard_name(n)) for n, (_, shard) in enumerate(made)]
    for (done, shard), final in zip(made, numbered, strict=True):
        done.link(shard.name, folder / final.name)
    write_indexes(numbered, folder)
    stored = (done.file(shard.name) for done, shard in made)
    save_preview(stored, recipe, classes, run.output("preview"))


def _metrics(first: _FirstPass, written: int, rejections: RejectionLog) -> dict[str, float]:
    too_small, rejected = rejections.reasons[TOO_SMALL], rejections.reasons.total()
    metrics: dict[str, float] = {
        "read": written + rejected,
        "written": written,
        "too_small": too_small,
        "unreadable": rejected - too_small,
    }
    if first.computed:
        metrics["images_per_s"] = first.computed / first.seconds
    return metrics
