"""Writes down what Lightning and Hugging Face's `Trainer` log, since they may have no logger."""

from __future__ import annotations

import functools
import os
from contextlib import suppress

from .. import variables
from ..ranks import is_main_rank
from ..storage.curves import append_line, numbers_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch_transformers(trainer: Any) -> None:
    trainer.DEFAULT_CALLBACKS.append(RunnerCallback)


class RunnerCallback:
    """A `TrainerCallback`. It isn't derived from that, so that it can be pickled by its name."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        with suppress(Exception):
            _write("transformers", logs, state.global_step)

    def __getattr__(self, event: str) -> Any:
        if not event.startswith("on_"):
            raise AttributeError(event)
        return lambda *_, **__: None


def watch_lightning(module: Any) -> None:
    """Listens where Lightning hands metrics to its loggers.

    A callback isn't told which values are new, and by asking for them would start reductions across
    ranks that the training itself doesn't make.
    """
    connector = getattr(module, "_LoggerConnector", None) or module.LoggerConnector
    log_metrics = connector.log_metrics

    @functools.wraps(log_metrics)
    def listening(self: Any, metrics: Any, *arguments: Any, **options: Any) -> Any:
        with suppress(Exception):
            if metrics:
                _write_lightnings(self.trainer, dict(metrics), *arguments, **options)
        return log_metrics(self, metrics, *arguments, **options)

    connector.log_metrics = listening


def _write_lightnings(trainer: Any, metrics: dict[str, Any], step: Any = None) -> None:
    step = metrics.pop("step", None) if step is None else step
    if step is None:
        metrics.setdefault("epoch", trainer.current_epoch)
        step = getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", trainer.global_step)
    _write("lightning", metrics, int(step))


def _write(library: str, metrics: Any, step: int) -> None:
    if is_main_rank():
        # Named as Lightning names its attempts, so that a later process continues the curves.
        folder = f"{os.environ[variables.HEARD]}/version_{os.getpid()}"
        os.makedirs(folder, exist_ok=True)
        append_line(f"{folder}/{library}.jsonl", {**numbers_in(metrics)[0], "step": step})
