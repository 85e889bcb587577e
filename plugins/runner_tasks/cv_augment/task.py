"""Lists the samples, makes their batches epoch by epoch, and records what became of each."""

import contextlib
import io
import json
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO
from urllib.parse import quote

import numpy as np

from runner import Done, Failed, Input, Record, Refused, Run
from runner_tasks.cv_augment.annotations import NO_MASK, check_box_format, example_indices
from runner_tasks.cv_augment.batches import (
    IMAGES,
    LABELS,
    OBJECTS,
    Batch,
    BatchResult,
    make_batch,
    mask_file,
)
from runner_tasks.cv_augment.settings import Settings
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.datasets.download_rules import retry_advice
from runner_tasks.datasets.index import Index, Item
from runner_tasks.datasets.labels import write_counts
from runner_tasks.datasets.settings import Data
from runner_tasks.imaging.formats import optional_decoders
from runner_tasks.shards.rejections import Rejection, RejectionLog, skipped


def check(settings: Settings) -> None:
    _check_space(settings, _transform(settings), settings.indexer.known)


def augment(settings: Settings, run: Run) -> dict[str, float]:
    transform, started = _transform(settings), time.perf_counter()
    items = settings.indexer.build(run, settings.data.retry)
    _check_annotations(items, settings, run)
    _check_space(settings, transform, len(items))
    run.log.info("%s", items.summary)
    for warning in items.warnings:
        run.log.warning("%s", warning)
    run.output("classes").write_text(json.dumps(items.classes, indent=2) + "\n")
    write_counts(items.counts, run.output("counts"))

    first_fault = None
    with run.output("samples").open("w") as samples, run.output("rejected").open("w") as rejected:
        rejections = RejectionLog(rejected)
        recorder = _Recorder(items, run.output("batches"), samples, rejections, settings.masks)
        batches = _Batches(items, settings)
        for done in run.map(make_batch, batches, transform=transform, decoders=optional_decoders()):
            recorder.add(done)
            # Decided here and not in the unit, so that a rerun with on_bad=skip reuses the work.
            if settings.on_bad == "fail" and (first_fault := rejections.first):
                break
    metrics = recorder.metrics(time.perf_counter() - started)

    _report(recorder, settings, run)
    if recorder.batches:
        from runner_tasks.cv_augment.preview import save_preview  # the workers needn't wait for it

        save_preview(
            recorder.batches, len(settings.masks), transform, items.classes, run.output("preview")
        )
    if first_fault:
        raise Failed(f"{first_fault}; on_bad=skip would leave it out", metrics)
    if not recorder.batches:
        raise Failed(rejections.why_nothing_is_left(), metrics)
    if rejections.reasons:
        run.log.warning(skipped(rejections.reasons.total()))
    return metrics


def _report(recorder: "_Recorder", settings: Settings, run: Run) -> None:
    if settings.data.download:
        recorder.rejections.write_hosts(run.output("hosts"))
    for advice in retry_advice(recorder.rejections.reasons):
        run.log.warning(advice)
    for doubt, index in recorder.doubts.items():
        run.log.warning("samples such as %s %s", recorder.items[index].key, doubt)


def _check_annotations(items: Index, settings: Settings, run: Run) -> None:
    if settings.box_format:
        examples = map(items.annotations, example_indices(len(items)))
        try:
            check_box_format(filter(None, examples), settings.box_format)
        except ValueError as error:
            raise Failed(str(error)) from None
    every = filter(None, map(items.annotations, range(len(items) if settings.masks else 0)))
    lacking = Counter(n for own in every for n, mask in enumerate(own.masks) if mask is None)
    for number, count in lacking.items():
        name = settings.masks[number]
        if count == len(items):
            raise Failed(f"no sample has the field {name}, which masks names")
        run.log.warning(f"{count:,} of the samples have no {name}; their masks are all {NO_MASK}")


def _transform(settings: Settings) -> Transform:
    keys = {each.name: getattr(settings, each.name) for each in fields(Transform)}
    if isinstance(settings.mean, Input):
        try:
            [file] = settings.mean.files()
            keys["mean"] = np.lib.format.read_array(io.BytesIO(file.read_bytes()))
        except ValueError:
            raise Refused(f"mean: {settings.mean} is not one .npy file of numbers") from None
    try:
        return Transform(**keys)
    except ValueError as error:
        raise Refused(str(error)) from None


def _check_space(settings: Settings, transform: Transform, images: int) -> None:
    outputs = settings.outputs.expanduser().absolute() / "cv_augment"
    disk = next(folder for folder in (outputs, *outputs.parents) if folder.exists())
    needed, free = images * settings.epochs * transform.nbytes, shutil.disk_usage(disk).free
    if needed > free and settings.reuse:
        needed -= max((_reusable_bytes(run, settings) for run in outputs.glob("v*")), default=0)
    if needed > free:
        raise Refused(
            f"the batches need {needed / 1e9:,.1f} GB and {disk} has {free / 1e9:,.1f} GB free; "
            "choose a smaller dtype, fewer epochs or other outputs, or train from the Loader"
        )


def _reusable_bytes(run: Path, settings: Settings) -> int:
    """Returns the size of an earlier run's batches if it had these settings. Links take no room."""
    names = [each.name for each in fields(Transform)] + ["batch_size"]
    now = {name: getattr(settings, name) for name in names}
    now |= {f"data.{name.rstrip('_')}": getattr(settings.data, name) for name in Data.model_fields}
    with contextlib.suppress(Refused, FileNotFoundError):  # it is being started or pruned
        earlier = Record.load(run).settings
        if all(earlier.get(name, value) in (value, str(value)) for name, value in now.items()):
            return sum(file.stat().st_size for file in run.glob("batches/*"))
    return 0


@dataclass(frozen=True)
class _Batches:
    """Every epoch's batches, made lazily. The progress bar needs their number."""

    items: Index
    settings: Settings

    def __len__(self) -> int:
        return self.settings.epochs * -(-len(self.items) // self.settings.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for epoch in range(self.settings.epochs):
            for start in range(0, len(self.items), self.settings.batch_size):
                _, _, labels, images, _ = zip(
                    *self.items[start : start + self.settings.batch_size], strict=True
                )
                own = map(self.items.annotations, range(start, start + len(images)))
                yield Batch(epoch, start, images, labels, tuple(own))


@dataclass
class _Recorder:
    """Numbers the finished batches, and writes down each sample and each rejection."""

    items: Sequence[Item]
    folder: Path
    samples: IO[str]
    rejections: RejectionLog
    masks: Sequence[str]
    batches: list[Path] = field(default_factory=list)
    """The folder of each batch's unit."""
    doubts: dict[str, int] = field(default_factory=dict)
    written: int = 0
    unreadable: int = 0
    computed: int = 0

    def add(self, done: Done[BatchResult]) -> None:
        crops, faults, epoch = done.value.crops, done.value.faults, done.unit.epoch
        if crops:
            number = f"{len(self.batches):05}"
            masks = {mask_file(n): f"masks-{quote(m, safe='')}" for n, m in enumerate(self.masks)}
            for name, kind in {IMAGES: "images", LABELS: "labels", **masks}.items():
                done.link(name, self.folder / f"{kind}-{number}.npy")
            self.batches.append(done.folder)
        self.doubts = done.value.doubts | self.doubts
        moved = map(json.loads, (done.folder / OBJECTS).read_text().splitlines())
        for (index, crop), objects in zip(crops.items(), moved, strict=True):
            source, key, label, *_ = self.items[index]
            row = {"source": str(source), "key": key, "index": index, "epoch": epoch}
            row |= {"label": label, **crop, **({} if objects is None else {"objects": objects})}
            self.samples.write(json.dumps(row) + "\n")
        for index, fault in faults.items() if epoch == 0 else ():
            source, key, *_ = self.items[index]
            self.rejections.add(source, Rejection(index, key, *fault))
        self.written += len(crops)
        self.unreadable += len(faults)
        self.computed += 0 if done.reused else len(crops) + len(faults)

    def metrics(self, seconds: float) -> dict[str, float]:
        read = self.written + self.unreadable
        counts = {"read": read, "written": self.written, "unreadable": self.unreadable}
        return {**counts, **({"images_per_s": self.computed / seconds} if self.computed else {})}
