"""How far a `run.map` has got."""

import time

from runner.engines import Engine
from runner.runs.progress import Update
from runner.terminal import number

REFRESH_S = 0.2


class Meter:
    """Progress in units, with the rate of what was computed."""

    def __init__(self, update: Update) -> None:
        self.reused = 0
        self._update = update
        self._started = self._shown = time.monotonic()

    def show(self, computed: int, engine: Engine | None) -> None:
        if time.monotonic() - self._shown < REFRESH_S:
            return
        self._shown = time.monotonic()
        under_way, items = engine.activity() if engine else (0.0, 0)
        count, noun = (items, "items") if items else (computed, "units")
        note = f"{count:,} {noun}, {number(count / (self._shown - self._started))}/s"
        note += f", {self.reused:,} units reused" if self.reused else ""
        self._update(self.reused + computed + under_way, note)
