"""Converts each LEAF file, describes the whole, and writes one trainer's rounds."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from runner import Failed, Refused, Run

from .archives import SEEK_POINTS, tar_members
from .convert import convert
from .preview import draw_preview
from .readers import WriterSampler, check_trainer, writer_arrays
from .settings import Settings
from .sources import NAMING, DataFile, leaf_files, list_files, misnamed
from .stats import count_samples, totals
from .store import Part, Split, as_floats, write_index


def convert_femnist(settings: Settings, run: Run) -> dict[str, float]:
    files = _chosen(_list_sources(settings, run), settings)
    owners = list(files)
    arrays = run.output("arrays")
    converted: dict[tuple[Split, int], Part] = {}
    classes = []
    for done in run.map(convert, list(files.values())):
        part = Part(*owners[done.index], done.value.writers, done.value.samples)
        for array in "xy":
            done.link(f"{array}.npy", arrays / part.file(array))
        if not done.value.in_range:
            run.log.warning("%s has pixels outside 0..1; they are kept as they are", done.unit)
        converted[owners[done.index]] = part
        classes.append(done.value.classes)
    if len(converted) < len(files):
        return {}  # The failed units fail the run. With no index, nobody trains on a part of it.

    parts = list(converted.values())
    write_index(run.output("index"), parts)
    stats = count_samples(zip(parts, classes, strict=True))
    run.output("stats").write_text(json.dumps(stats, indent=1) + "\n")
    draw_preview(arrays, parts).save(run.output("preview"), "PNG", compress_level=3)
    if settings.trainer_id is not None:
        _write_rounds(arrays, converted["train", settings.trainer_id], settings, run)
    return totals(stats)


def check(settings: Settings) -> None:
    """Refuses what the names alone show to be wrong. A tar's names are known only in the run."""
    try:
        sources, tars = list_files(settings.data.in_.files())
        if not tars:
            _chosen(sources, settings)
    except Failed as error:
        raise Refused(str(error)) from None


def _list_sources(settings: Settings, run: Run) -> list[DataFile]:
    sources, tars = list_files(settings.data.in_.files())
    listed = list(run.map(tar_members, list(tars))) if tars else []
    if len(listed) < len(tars):
        raise Failed("an archive could not be read")
    for done in listed:
        seek_points = done.file(SEEK_POINTS) if tars[done.unit] == "tar.gz" else None
        sources += (DataFile(done.unit, member, seek_points) for member in done.value)
    for source in misnamed(sources):
        run.log.warning("left out %s: %s", source, NAMING)
    return sources


def _chosen(sources: Iterable[DataFile], settings: Settings) -> dict[tuple[Split, int], DataFile]:
    try:
        files = leaf_files(sources)
        if settings.trainer_id is not None:
            check_trainer(settings.trainer_id, "train", files)
    except ValueError as error:
        raise Failed(str(error)) from None
    return files


def _write_rounds(arrays: Path, part: Part, settings: Settings, run: Run) -> None:
    try:
        draw = WriterSampler.of(part, run.seed)
    except ValueError as error:
        raise Failed(f"{error}; choose another trainer_id") from None
    folder = run.output("rounds")
    for number in range(settings.rounds):
        writer = draw()
        x, y = writer_arrays(arrays, part, writer)
        rows = np.arange(settings.round_samples or len(y)) % len(y)
        np.savez(folder / f"{number:04}.npz", x=as_floats(x[rows]), y=y[rows], writer=writer)
