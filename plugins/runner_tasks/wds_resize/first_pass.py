"""Resizes every part of the dataset, asks again for links, and lists what was left out."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from runner import Done, File, Run
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.download_rules import PASSING
from runner_tasks.datasets.files import Files
from runner_tasks.datasets.links import Links
from runner_tasks.datasets.tars import Tar
from runner_tasks.imaging.boxes import BAD_BOX, is_misread
from runner_tasks.shards.rejections import RejectionLog, noted_in
from runner_tasks.wds_resize.recipe import NO_BOXES, TOO_SMALL, Recipe
from runner_tasks.wds_resize.settings import Settings
from runner_tasks.wds_resize.units import Part, Resized, resizing

Units = list[Done[Resized]]

_BAD_BOXES_TO_STOP = 100


@dataclass(frozen=True)
class _Parts:
    """A dataset's parts, made lazily. The progress bar needs their number."""

    dataset: Dataset
    size: int

    def __len__(self) -> int:
        return self._whole + -(-len(self.dataset.rows) // self.size)

    def __iter__(self) -> Iterator[Part]:
        yield from self.dataset.tars
        yield from self.dataset.blocks
        yield from self.dataset.files(self.size)

    def image_of(self, index: int, position: int) -> File:
        """Returns an image of a part of files, without holding that part."""
        return self.dataset.rows[(index - self._whole) * self.size + position].image

    @property
    def _whole(self) -> int:
        return len(self.dataset.tars) + len(self.dataset.blocks)


@dataclass
class FirstPass:
    settings: Settings
    recipe: Recipe
    rejections: RejectionLog
    units: Units = field(default_factory=list)
    """Only those of tars still have their `unit`."""
    sources: list[Callable[[int], File]] = field(default_factory=list)
    """For each unit, the file of the sample at a position."""
    computed: int = 0
    """Samples read by the units that weren't reused."""
    seconds: float = 0.0
    stopped_by: str | None = None
    _with_boxes: int = 0
    """Samples written that have the boxes of `image.boxes`."""

    def resize(self, run: Run) -> None:
        size, started = self.settings.shards.max_samples, time.perf_counter()
        parts = _Parts(self.settings.dataset, size)
        wanted: Iterable[Part] = parts
        while wanted and not self.stopped_by:
            again: list[Part] = []
            for done in run.map(resizing, wanted, recipe=self.recipe, max_samples=size):
                is_files = isinstance(done.unit, Files)  # which is large, and no longer needed
                self.sources.append(
                    partial(parts.image_of, done.index) if is_files else done.unit.source
                )
                self.units.append(done if isinstance(done.unit, Tar) else replace(done, unit=None))
                again += self._list_rejections(done)
                self._check_boxes(_BAD_BOXES_TO_STOP)
                if self.stopped_by:
                    break
            wanted = again
        self._check_boxes(1)
        self.seconds = time.perf_counter() - started

    def _list_rejections(self, done: Done[Resized]) -> list[Links]:
        """Returns the links to ask for again. Those of a unit that was just computed are not."""
        read, again = sum(shard.samples for shard in done.value.shards), []
        without = done.value.warnings.get(NO_BOXES.format(self.recipe.boxes), (0, ""))[0]
        self._with_boxes += read - without
        retries = self.settings.data.retry and done.reused and isinstance(done.unit, Links)
        for rejection in noted_in(done.folder):
            read += 1
            if retries and rejection.reason in PASSING:
                again.append(rejection.position)
                continue
            self.rejections.add(source := done.unit.source(rejection.position), rejection)
            # Decided here and not in the unit, so that a rerun with on_bad=skip reuses the work.
            if self.settings.on_bad == "fail" and rejection.reason != TOO_SMALL:
                message = f"{rejection.explain(source)}; on_bad=skip would leave it out"
                self.stopped_by = self.stopped_by or message
        self.computed += 0 if done.reused else read
        return [done.unit.again(again)] if again else []

    def _check_boxes(self, least: int) -> None:
        """In the wrong format only some boxes look wrong, and the others are nonsense too."""
        bad = self.rejections.reasons[BAD_BOX]
        if self.recipe.boxes and bad >= least and is_misread(bad, bad + self._with_boxes):
            self.stopped_by = self.stopped_by or (
                f"the boxes of {bad:,} of {bad + self._with_boxes:,} samples don't fit "
                f"image.box_format={self.recipe.box_format}, so the others' are likely wrong too; "
                f"the first is {self.rejections.example(BAD_BOX)}"
            )
