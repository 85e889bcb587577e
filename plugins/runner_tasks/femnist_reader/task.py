"""Converts each data file, deals the samples to clients, and writes one trainer's rounds."""

import json
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from runner import Failed, Refused, Run

from .archives import SEEK_POINTS, tar_members
from .convert import Unsplit, convert, hold_out
from .partition import deal
from .preview import draw_classes, draw_preview
from .readers import WriterSampler, check_trainer, writer_arrays
from .settings import Settings
from .sources import DataFile, Selection, list_files, select
from .stats import classes_by_client, count_samples, totals
from .store import SPLITS, Part, Split, as_floats, write_index


def convert_femnist(settings: Settings, run: Run) -> dict[str, float]:
    selection = _select(_list_sources(settings, run), settings)
    for warning in (*selection.warnings, *_unused_keys(settings)):
        run.log.warning("%s", warning)
    arrays = run.output("arrays")
    parts = _convert(selection.files, arrays, settings, run)
    if parts is None:
        return {}  # The failed units fail the run. With no index, nobody trains on a part of it.

    labels = {split: np.empty(0, np.int64) for split in SPLITS}
    for split in {part.split for part in parts}:
        files = [arrays / part.file("y") for part in parts if part.split == split]
        labels[split] = np.concatenate([np.load(file) for file in files])
    try:
        partition = deal(
            parts, labels, settings.partition, settings.clients, settings.alpha, run.seed
        )
    except ValueError as error:
        raise Failed(str(error)) from None
    partition.save(run.output("clients"))
    write_index(run.output("index"), parts)

    stats = count_samples(parts, labels, partition)
    run.output("stats").write_text(json.dumps(stats, indent=1) + "\n")
    draw_preview(arrays, parts).save(run.output("preview"), "PNG", compress_level=3)
    heat_map = draw_classes(classes_by_client(partition, labels["train"]))
    heat_map.save(run.output("classes"), "PNG", compress_level=3)
    for part in parts:
        if (part.split, part.trainer) == ("train", settings.trainer_id):
            _write_rounds(arrays, part, settings, run)
    return totals(stats)


def check(settings: Settings) -> None:
    """Refuses what shows without converting anything. A tar's members are known only in the run."""
    try:
        sources, tars = list_files(settings.data.in_.files())
        if not tars:
            _select(sources, settings)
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
    return sources


def _select(sources: Iterable[DataFile], settings: Settings) -> Selection:
    try:
        selection = select(sources)
        if settings.trainer_id is not None:
            check_trainer(settings.trainer_id, "train", selection.files)
    except ValueError as error:
        raise Failed(str(error)) from None
    for (split, _), file in selection.files.items():
        if split == "test" and settings.test_fraction:
            raise Failed(
                f"test_fraction is for data without a test split, but {file} is one; "
                "leave out the key or the test files"
            )
        if not find_spec("pyarrow") and file.format() == "parquet":
            raise Failed(f"{file} is Parquet, which needs pyarrow: pip install pyarrow")
    return selection


def _unused_keys(settings: Settings) -> Iterator[str]:
    def changed(key: str) -> bool:
        return bool(getattr(settings, key) != Settings.model_fields[key].default)

    if settings.trainer_id is None:
        for key in filter(changed, ("rounds", "count_by_step", "inner_step", "batch_size")):
            yield f"{key} has no effect without trainer_id, so no rounds are written"
    if settings.partition != "dirichlet" and changed("alpha"):
        yield "alpha has no effect without partition=dirichlet"


def _convert(
    files: dict[tuple[Split, int], DataFile], arrays: Path, settings: Settings, run: Run
) -> list[Part] | None:
    """Links every part's arrays into the run and returns the parts, or None if a unit failed."""
    places, parts, unsplit = list(files), [], []
    for done in run.map(convert, list(files.values())):
        part = Part(*places[done.index], done.value.writers, done.value.samples)
        if not done.value.in_range:
            run.log.warning("%s has pixels outside 0..1; they are kept as they are", done.unit)
        if settings.test_fraction:
            unsplit.append(Unsplit(part, done.file("x.npy"), done.file("y.npy")))
            continue
        parts.append(part)
        for array in "xy":
            done.link(f"{array}.npy", arrays / part.file(array))
    if unsplit:
        for halves in run.map(hold_out, unsplit, fraction=settings.test_fraction, seed=run.seed):
            parts += halves.value
            for name in (part.file(array) for part in halves.value for array in "xy"):
                halves.link(name, arrays / name)
    if len(parts) < len(files) * (2 if unsplit else 1):
        return None
    return sorted(parts, key=lambda part: part.split == "test")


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
