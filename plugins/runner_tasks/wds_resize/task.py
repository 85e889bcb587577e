"""Resize every unit, then number the shards in input order and describe them."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from runner import Done, Failed, File, Refused, Run
from runner_tasks.shards.folders import gather
from runner_tasks.shards.rejections import RejectionLog, noted_in, skipped
from runner_tasks.shards.sources import Sources, classes_in, input_warnings, sources_of
from runner_tasks.shards.writer import Shard, shard_name, write_indexes
from runner_tasks.wds_resize.preview import save_preview
from runner_tasks.wds_resize.recipe import TOO_SMALL, Recipe
from runner_tasks.wds_resize.repack import packs, repacking
from runner_tasks.wds_resize.settings import Settings
from runner_tasks.wds_resize.units import Files, resizing, source_of

Made = list[tuple[Done[list[Shard]], Shard]]
"""Shards in order, each with the unit that holds it."""


def check(settings: Settings) -> None:
    sources = sources_of(settings.data.in_)
    if not sources.shards and not sources.images:
        raise Refused(f"{settings.data.in_} holds no tars and no images; check data.in")


def resize(settings: Settings, run: Run) -> dict[str, float]:
    sources = sources_of(settings.data.in_)
    for doubt in input_warnings(sources):
        run.log.warning(doubt)
    recipe = Recipe(**settings.image.model_dump())
    with run.output("rejected").open("w") as rejected:
        ledger = RejectionLog(rejected)
        outcome = _resize_all(sources, recipe, settings, run, ledger)

    made = outcome.made
    if settings.shards.repack:
        counted = [(done.file(shard.name), shard.samples) for done, shard in made]
        full = run.map(repacking, list(packs(counted, settings.shards.max_samples)))
        made = [(done, shard) for done in full for shard in done.value]
    _publish(made, recipe, run)
    if classes := classes_in(settings.data.in_, sources):
        run.output("classes").write_text(json.dumps(classes, indent=2) + "\n")

    metrics = _metrics(outcome, ledger)
    if outcome.stopped_by or not made:
        raise Failed(outcome.stopped_by or ledger.why_nothing_is_left(), metrics=metrics)
    if metrics["unreadable"]:
        run.log.warning(skipped(int(metrics["unreadable"])))
    return metrics


@dataclass
class _Outcome:
    made: Made
    computed: int = 0
    """Samples read by the units that weren't reused."""
    seconds: float = 0.0
    stopped_by: str | None = None


def _resize_all(
    sources: Sources, recipe: Recipe, settings: Settings, run: Run, ledger: RejectionLog
) -> _Outcome:
    max_samples = settings.shards.max_samples
    units: list[File | Files] = [*sources.shards, *_runs_of_files(sources, max_samples)]
    outcome, started = _Outcome([]), time.perf_counter()
    for done in run.map(resizing, units, recipe=recipe, max_samples=max_samples):
        outcome.made += [(done, shard) for shard in done.value]
        read = sum(shard.samples for shard in done.value)
        for rejection in noted_in(done.folder):
            read += 1
            ledger.add(source := source_of(done.unit, rejection), rejection)
            # Decided here and not in the unit, so that a rerun with on_bad=skip reuses the work.
            if settings.on_bad == "fail" and rejection.reason != TOO_SMALL:
                complaint = f"{rejection.explain(source)}; on_bad=skip would leave it out"
                outcome.stopped_by = outcome.stopped_by or complaint
        outcome.computed += 0 if done.reused else read
        if outcome.stopped_by:
            break
    outcome.seconds = time.perf_counter() - started
    return outcome


def _runs_of_files(sources: Sources, length: int) -> Iterator[Files]:
    images = gather(sources.images, sources.others)
    while chunk := tuple(islice(images, length)):
        yield Files(chunk)


def _publish(made: Made, recipe: Recipe, run: Run) -> None:
    if not made:
        return
    folder = run.output("shards")
    numbered = [replace(shard, name=shard_name(n)) for n, (_, shard) in enumerate(made)]
    for (done, shard), final in zip(made, numbered, strict=True):
        done.link(shard.name, folder / final.name)
    write_indexes(numbered, folder)
    stored = (done.file(shard.name) for done, shard in made)
    save_preview(stored, recipe.stored_field, run.output("preview"))


def _metrics(outcome: _Outcome, ledger: RejectionLog) -> dict[str, float]:
    written, too_small = sum(shard.samples for _, shard in outcome.made), ledger.reasons[TOO_SMALL]
    metrics: dict[str, float] = {
        "read": written + ledger.reasons.total(),
        "written": written,
        "too_small": too_small,
        "unreadable": ledger.reasons.total() - too_small,
    }
    if outcome.computed:
        metrics["images_per_s"] = outcome.computed / outcome.seconds
    return metrics
