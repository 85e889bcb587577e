"""Resizes every part of the dataset, finds duplicates, settles labels and order, and publishes."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from runner import Failed, File, Refused, Run
from runner_tasks.datasets.dataset import Dataset, Outline
from runner_tasks.datasets.download_rules import retry_advice
from runner_tasks.datasets.labels import Tag, count_rows, some, write_counts
from runner_tasks.datasets.splits import plain_split
from runner_tasks.datasets.tars import Survey
from runner_tasks.shards.rejections import RejectionLog, skipped
from runner_tasks.wds_resize.arrangement import final_tag, publish, reorder, sort_out
from runner_tasks.wds_resize.first_pass import FirstPass, Units
from runner_tasks.wds_resize.recipe import TOO_SMALL, Recipe
from runner_tasks.wds_resize.settings import Settings

if TYPE_CHECKING:
    from runner_tasks.wds_resize.duplicates import Duplicates


def check(settings: Settings) -> None:
    if not settings.dataset.tars:
        settings.dataset.outline({})


def resize(settings: Settings, run: Run) -> dict[str, float]:
    dataset, keys = settings.dataset, settings.shards
    recipe = Recipe(**settings.image.model_dump(), near=settings.duplicates.near)
    if dataset.tars and not recipe.field:
        recipe = replace(recipe, field=settings.data.image)
    # What tars hold is known only once they have been read.
    outline = None if dataset.tars else _explain(dataset, [], run)
    with run.output("rejected").open("w") as stream:
        first = FirstPass(settings, recipe, rejections := RejectionLog(stream))
        first.resize(run)
    if settings.data.download:
        rejections.write_hosts(run.output("hosts"))
    for advice in retry_advice(rejections.reasons):
        run.log.warning(advice)
    _log_warnings(first.units, run)
    outline = outline or _explain(dataset, first.units, run)

    duplicates = _find_duplicates(first, outline, run)
    dropped = duplicates.repeats_by_unit() if settings.duplicates.drop else {}
    by_folder, counts = sort_out(first.units, outline, dropped, keys, run)
    by_folder = {folder: reorder(units, keys, run) for folder, units in by_folder.items()}
    if keys.shuffle:
        _log_warnings([done for units in by_folder.values() for done in units], run)
    shards = [publish(units, run.output("shards") / name) for name, units in by_folder.items()]
    _describe(shards, recipe, outline, counts, run)

    metrics = _metrics(first, counts.total(), duplicates)
    if first.stopped_by or not counts:
        raise Failed(first.stopped_by or rejections.why_nothing_is_left(), metrics=metrics)
    if metrics["unreadable"]:
        run.log.warning(skipped(int(metrics["unreadable"])))
    splits = {plain_split(tag.split) for tag in counts if tag.split}
    if len(splits) > 1 and not keys.by_split:
        advice = "shards.by_split=true gives each its own folder"
        run.log.warning(f"the shards mix the splits {some(sorted(splits))}; {advice}")
    return metrics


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


def _find_duplicates(first: FirstPass, outline: Outline, run: Run) -> "Duplicates":
    # The workers needn't wait for numpy and Pillow.
    from runner_tasks.wds_resize.duplicates import Duplicates
    from runner_tasks.wds_resize.preview import save_pairs

    keys, resolve = first.settings.duplicates, partial(final_tag, outline)
    duplicates = Duplicates.find(first.units, first.sources, resolve, keys.near)
    duplicates.write(run.output("duplicates"), outline.classes, keys.drop)
    if duplicates.pairs:
        save_pairs(duplicates, first.recipe, run.output("pairs"))
        run.log.warning(duplicates.summary(keys.drop))
    return duplicates


def _log_warnings(units: Units, run: Run) -> None:
    counts, keys = Counter[str](), dict[str, str]()
    for done in units:
        for warning, (count, key) in done.value.warnings.items():
            counts[warning] += count
            keys.setdefault(warning, key)
    for warning, count in counts.most_common(10):
        run.log.warning(f"samples such as {keys[warning]} ({count:,} in all) {warning}")


def _describe(
    folders: list[list[File]], recipe: Recipe, outline: Outline, counts: Counter[Tag], run: Run
) -> None:
    from runner_tasks.wds_resize.preview import save_preview

    if shards := [shard for folder in folders for shard in folder]:
        save_preview(shards, recipe, outline.classes, run.output("preview"))
    write_counts(count_rows(counts, outline.classes), run.output("counts"))
    if outline.classes:
        run.output("classes").write_text(json.dumps(outline.classes, indent=2) + "\n")


def _metrics(first: FirstPass, written: int, duplicates: "Duplicates") -> dict[str, float]:
    too_small, rejected = first.rejections.reasons[TOO_SMALL], first.rejections.reasons.total()
    drops = first.settings.duplicates.drop
    dropped = len(duplicates.pairs) if drops else 0
    metrics: dict[str, float] = {
        "read": written + rejected + dropped,
        "written": written,
        "too_small": too_small,
        "unreadable": rejected - too_small,
        "duplicates": 0 if drops else len(duplicates.pairs),
        "leaked": 0 if drops else duplicates.leaked,
    }
    if drops:
        metrics["dropped"] = dropped
    if objects := sum(done.value.objects for done in first.units):
        metrics["objects"] = objects
    if first.computed:
        metrics["images_per_s"] = first.computed / first.seconds
    return metrics
