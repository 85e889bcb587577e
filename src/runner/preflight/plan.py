"""Holds a configuration against the files, the network and the devices, and makes a plan."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.stored import absolute
from runner.engines.engine import Resources, engine_named
from runner.errors import Refused, describe
from runner.inputs.file import File
from runner.inputs.input import Input, lineage_of
from runner.leases import check_gpus
from runner.machine import usable_cpus
from runner.preflight.devices import choose_device
from runner.preflight.paths import RunPath
from runner.preflight.target import Configuration
from runner.storage.record import Record, RecordedInput, RecordedRun
from runner.storage.requirements import Requirement, bound_requirements
from runner.storage.store import Store
from runner.task.declaration import load_function
from runner.terminal import concealing
from runner.units.fingerprint import fingerprint


@dataclass(frozen=True)
class Plan:
    """A configuration that is known to be able to start."""

    configuration: Configuration
    function: Callable[..., Any]
    outputs: Path
    device: str
    inputs: dict[str, RecordedInput]
    requirements: list[Requirement]
    resources: Resources

    @property
    def reads(self) -> list[RecordedRun]:
        return [run for each in self.inputs.values() for run in each["runs"]]


class Resolver:
    """Makes plans. It looks at each distinct input, and at a cluster, only once."""

    def __init__(self, jobs: int = 1) -> None:
        """`jobs` runs share this machine's cores."""
        self._workers = max(1, usable_cpus() // jobs)
        self._inputs: dict[object, tuple[Input, RecordedInput]] = {}
        self._checked: list[Resources] = []

    def resolve(self, configuration: Configuration) -> Plan:
        """Returns the plan, or raises `Refused` for the first thing that is wrong."""
        with concealing(configuration.secrets):
            try:
                return self._plan(configuration)
            except Refused as refusal:
                raise Refused(str(refusal)) from None
            except Exception as error:
                raise Refused(f"{configuration.name} can't start: {describe(error)}") from error

    def _plan(self, configuration: Configuration) -> Plan:
        task, settings, ours = (
            configuration.task,
            configuration.settings,
            configuration.run_settings,
        )
        outputs = absolute(ours.outputs)
        for key in (key for key in ("until", "remote") if getattr(ours, key)):
            raise Refused(f"{key} is for pipelines, and {configuration.name} has no steps")
        if ours.gpus:
            check_gpus(ours.gpus)
        engine = engine_named(ours.engine)
        cluster_gpus = engine.cluster_gpus()
        asked = "cpu" if ours.gpus == 0 and ours.device == "auto" else ours.device
        device = choose_device(configuration.name, task, settings, asked, cluster_gpus)
        inputs = {
            name: self._resolve_input(name, value, ours.allow_partial)
            for name, value in configuration.inputs.items()
        }
        read = {Path(run["path"]) for each in inputs.values() for run in each["runs"]}
        for name, paths in configuration.named_runs.items():
            if name not in inputs and (records := list(_readable(set(paths) - read))):
                inputs[name] = _recorded([str(each.path) for each in records], [], records)
        baseline = _baseline(ours.baseline, outputs) if ours.baseline else None
        if baseline:
            name = next(k.name for k in configuration.keys.values() if k.run_setting == "baseline")
            inputs[name] = _recorded([str(baseline.path)], [], [baseline])
        texts = [ours.require] if isinstance(ours.require, str) else ours.require
        requirements = bound_requirements(texts, baseline, task.metrics)
        function = load_function(task.function)
        if task.check:
            load_function(task.check)(settings)
        resources = Resources(
            engine=ours.engine,
            workers=ours.workers or self._workers,
            cluster_cpus=ours.workers,
            unit_cpus=task.unit_cpus,
            unit_gpus=task.unit_gpus if device == "gpu" else 0,
            module=function.__module__,
            libraries=configuration.libraries,
            observe=ours.observe,
        )
        if resources not in self._checked:
            engine.check(resources, outputs, configuration.inputs.values())
            self._checked.append(resources)
        return Plan(configuration, function, outputs, device, inputs, requirements, resources)

    def _resolve_input(self, name: str, value: Input, allow_partial: bool) -> RecordedInput:
        identity = (type(value), value.specs)
        if identity in self._inputs:
            vars(value).update(vars(self._inputs[identity][0]))  # so a task's check lists nothing
        try:
            files = value.files()
        except Refused as refusal:
            raise Refused(f"{name}: {refusal}") from None
        for record in value.runs:
            if record.status != "succeeded" and not allow_partial:
                raise Refused(
                    f"{name}: the run {record.name} has the status {record.status}; "
                    "run it again, or add allow_partial=true to read what it has"
                )
        if value.damage and not allow_partial:
            fix = "run its command again, or add allow_partial=true to read what is there"
            raise Refused(f"{name}: {value.damage[0]}; {fix}")
        if not files and not isinstance(value, RunPath):
            raise Refused(f"{name}: {value} holds no files; check the path")
        if identity not in self._inputs:
            self._inputs[identity] = value, _recorded(value.specs, files, lineage_of(value))
        return self._inputs[identity][1]


def _recorded(specs: Sequence[str], files: Sequence[File], runs: Sequence[Record]) -> RecordedInput:
    return RecordedInput(
        spec=list(specs),
        files=len(files),
        size=sum(file.size or 0 for file in files),
        fingerprint=fingerprint(files),
        runs=[RecordedRun(run=run.name, path=str(run.path), status=run.status) for run in runs],
    )


def _readable(runs: Iterable[Path]) -> Iterator[Record]:
    for run in sorted(runs):
        with suppress(Refused):
            yield Record.load(run)


def _baseline(name: str, outputs: Path) -> Record:
    try:
        return Record.load(Store(outputs).locate(name))
    except Refused as refusal:
        raise Refused(f"baseline: {refusal}") from None
