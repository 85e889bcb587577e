"""Turns a composed config into a plan that is known to be able to start."""

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.composer import config_errors, defaults_of
from runner.config.secrets import secrets_in
from runner.config.stored import absolute, flattened, stored_config
from runner.config.validation import validate
from runner.engines.engine import Resources
from runner.errors import Refused, describe
from runner.inputs.input import Input
from runner.machine import usable_cpus
from runner.masking import mask
from runner.plugins.keys import keys_of, values_of
from runner.plugins.registry import DISTRIBUTION, Plugins
from runner.preflight.devices import choose_device
from runner.storage.record import RecordedInput, RecordedRun
from runner.task.declaration import Task, load_function
from runner.task.settings import Config, RunSettings
from runner.units.fingerprint import fingerprint


@dataclass(frozen=True)
class Plan:
    task: Task
    function: Callable[..., Mapping[str, float] | None]
    settings: Config
    run_settings: RunSettings
    outputs: Path
    device: str
    workers: int
    inputs: dict[str, RecordedInput]
    config: dict[str, Any]
    """As `config.yaml` will hold it."""
    flat_settings: dict[str, Any]
    changed: list[str]
    secrets: frozenset[str]
    libraries: dict[str, str]
    """The versions of the plugin and of what it depends on."""

    @property
    def resources(self) -> Resources:
        return Resources(
            engine=self.run_settings.engine,
            workers=self.workers,
            cluster_cpus=self.run_settings.workers,
            unit_cpus=self.task.unit_cpus,
            unit_gpus=self.task.unit_gpus if self.device == "gpu" else 0,
            module=self.function.__module__,
            libraries=self.libraries,
        )

    @property
    def versions(self) -> dict[str, str]:
        runner = {DISTRIBUTION: metadata.version(DISTRIBUTION)}
        return {"python": platform.python_version(), **runner, **self.libraries}


def preflight(config: DictConfig, plugins: Plugins) -> Plan:
    """Checks keys, values, inputs and devices, and raises `Refused` for the first that is wrong."""
    config = OmegaConf.masked_copy(config, [str(name) for name in config if name != "hydra"])
    if "task" not in config:
        raise Refused(f"name a task with task=NAME: {', '.join(plugins.tasks)}")
    loaded = plugins.find(config.task)
    task, keys = loaded.task, keys_of(loaded.task)
    if "outputs" not in config:  # a file gave `task` as a plain value, and not as a config group
        with config_errors():
            config = DictConfig(OmegaConf.merge(defaults_of(task), config))
    settings, run_settings = validate(task, config)
    secrets = secrets_in(settings, keys)
    try:
        cluster_gpus = _cluster_gpus() if run_settings.engine == "ray" else None
        device = choose_device(task, settings, run_settings.device, cluster_gpus)
        inputs = {
            name: _resolved(name, value, run_settings.allow_partial)
            for name, value in values_of(settings)
            if isinstance(value, Input)
        }
        function = load_function(task.function)
        if task.check:
            load_function(task.check)(settings)
    except Refused as refusal:
        raise Refused(mask(str(refusal), secrets)) from None
    except Exception as error:
        raise Refused(mask(f"{task.name} can't start: {describe(error)}", secrets)) from error

    stored = stored_config(config, keys)
    flat = {name: value for name, value in flattened(stored, keys) if name != "task"}
    plan = Plan(
        task=task,
        function=function,
        settings=settings,
        run_settings=run_settings,
        outputs=absolute(run_settings.outputs),
        device=device,
        workers=run_settings.workers or usable_cpus(),
        inputs=inputs,
        config=stored,
        flat_settings=flat,
        changed=[k for k in flat if k != "outputs" and k in keys and flat[k] != keys[k].default],
        secrets=secrets,
        libraries=loaded.versions(),
    )
    if cluster_gpus is not None:
        from runner.preflight.cluster import check_cluster

        given = [value for _, value in values_of(settings) if isinstance(value, Input)]
        check_cluster(task.name, plan.resources, plan.outputs, given)
    return plan


def _cluster_gpus() -> int | None:
    """None where Ray is to be started on this machine."""
    from runner.engines.ray.connection import join_cluster, nodes

    return sum(node.gpus for node in nodes()) if join_cluster() else None


def _resolved(name: str, value: Input, allow_partial: bool) -> RecordedInput:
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
    if not files:
        raise Refused(f"{name}: {value} holds no files; check the path")
    return RecordedInput(
        spec=[mask(spec) for spec in value.specs],
        files=len(files),
        size=sum(file.size or 0 for file in files),
        fingerprint=fingerprint(files),
        runs=[RecordedRun(run=r.name, path=str(r.path), status=r.status) for r in value.runs],
    )
