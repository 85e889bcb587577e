"""The function that a Hydra launcher calls for each job, in any process on any host."""

import json
import math
import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from runner.config.composer import assign
from runner.config.secrets import masked_value
from runner.errors import Failed, Refused
from runner.execution.launch import launch
from runner.execution.lifecycle import Origin
from runner.masking import MASK, mask
from runner.plugins.keys import Key, keys_of
from runner.plugins.registry import Plugins
from runner.signals import Interrupted, ending_with_parent
from runner.storage.ranking import Job, Objective, label_of
from runner.storage.sweep import note_job, with_record
from runner.terminal import echo


@dataclass(frozen=True)
class JobFunction:
    sweep: Path
    command: list[str]
    keys: list[str]
    timed: bool
    objective: Objective | None
    rounds: range
    """Which repeats of its point this call runs."""
    points: int | None
    total: int | None
    driver: int = field(default_factory=os.getpid)

    def __call__(self, config: DictConfig) -> float:
        """Never raises for a failed job, which would hide the others. Returns the objective."""
        with ending_with_parent() if os.getppid() == self.driver else nullcontext():
            jobs = [self._run(config, round_) for round_ in self.rounds]
        if self.objective is None:
            return math.inf
        name = self.objective.metric
        if all(job.status == "succeeded" and name in job.metrics for job in jobs):
            return median(job.metrics[name] for job in jobs)
        return -math.inf if self.objective.better == "higher" else math.inf

    def _run(self, config: DictConfig, round_: int) -> Job:
        plugins, index = Plugins.load(), HydraConfig.get().job.num
        values = self._values(keys_of(plugins.find(config.task).task))
        point = json.dumps(values)
        # Points that differ only in a credential look alike once it is masked.
        job = Job(values, f"{point} {index}" if MASK in point else point, "running")
        order = f"{round_:04}-{index:06}"
        count = f"{round_ * self.points + index + 1}/{self.total}" if self.points else index + 1
        echo(f"[{count}] {label_of(values)}", "bold")
        if self.timed:
            assign(config, "reuse", False)
        origin = Origin(
            self.command,
            f"sweeps/{self.sweep.name}",
            lambda record: note_job(self.sweep, order, with_record(job, record)),
        )
        try:
            ended = launch(config, plugins, origin)
        except (Refused, Failed) as error:
            echo(f"error: {error}", "red")
            note_job(
                self.sweep, order, job := replace(job, status="failed", error=mask(str(error)))
            )
            return job
        note_job(self.sweep, order, job := with_record(job, ended.record))
        if ended.signal_number:
            raise Interrupted(ended.signal_number)
        return job

    def _values(self, keys: dict[str, Key]) -> dict[str, Any]:
        overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
        given = {override.key_or_group: override.value() for override in overrides}
        return {key: masked_value(key, given.get(key), keys) for key in self.keys}
