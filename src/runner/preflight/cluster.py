"""Holds a Ray cluster against what a task's units need, before the run starts."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from runner.config.keys import values_of
from runner.engines.ray.connection import Node, last_line, nodes
from runner.errors import Refused
from runner.inputs.input import Input
from runner.preflight.node import Software, inspect
from runner.terminal import say

if TYPE_CHECKING:
    from runner.preflight.plan import Plan

_PATIENCE_S = 120


def check_cluster(plan: "Plan") -> None:
    """Asks every node that could be given a unit."""
    cpus, gpus = plan.task.unit_cpus, plan.task.unit_gpus if plan.device == "gpu" else 0
    able = [node for node in nodes() if node.slots(cpus, gpus)]
    software = Software.here(plan.function.__module__, plan.libraries)
    inputs = list(_local_inputs(value for _, value in values_of(plan.settings)))
    with _new_folder(plan.outputs) as folder:
        findings = _inspect_all(able, software, folder, inputs) if able else {}
    if not findings:
        needs = f"{cpus} CPU{'s' * (cpus > 1)}{' and a GPU' if gpus else ''}"
        raise Refused(f"a unit of {plan.task.name} needs {needs} on one node; add such a node")
    if faults := [(node, fault) for node, (fault, _) in findings.items() if fault]:
        others = f" ({len(faults)} of {len(able)} nodes can't run units)" if faults[1:] else ""
        raise Refused(f"the Ray node {faults[0][0].name} {faults[0][1]}{others}")
    # Only a warning, as the task may read an input itself and never hand it to a unit.
    for path, node in {path: n for n, (_, unseen) in findings.items() for path in unseen}.items():
        say(f"warning: the Ray node {node.name} can't see {path}, so can't read it", "yellow")


def _inspect_all(
    able: Sequence[Node], software: Software, folder: Path, inputs: list[str]
) -> dict[Node, tuple[str | None, list[str]]]:
    remote = ray.remote(num_cpus=0)(inspect)
    asked = {
        node: remote.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(software, folder / node.id, inputs)
        for node in able
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=_PATIENCE_S)
    findings: dict[Node, tuple[str | None, list[str]]] = {}
    for node, answer in asked.items():
        try:
            findings[node] = ray.get(answer, timeout=1)
        except TimeoutError:
            findings[node] = f"gave no answer in {_PATIENCE_S} s; see `ray status`", []
        except RayError as error:
            if node in nodes():  # one that has just left the cluster is given no units
                fix = "install the same environment on every node"
                findings[node] = f"can't run runner ({last_line(error)}); {fix}", []
    return findings


def _local_inputs(values: Iterable[object]) -> Iterator[str]:
    """The first local file of each input."""
    for value in values:
        if isinstance(value, Input):
            yield from [file.location for file in value.files()[:1] if file.path]


@contextmanager
def _new_folder(outputs: Path) -> Iterator[Path]:
    """In the outputs root or, as a refusal leaves nothing behind, where that would be made."""
    outputs = outputs.resolve()
    parent = next(folder for folder in (outputs, *outputs.parents) if folder.exists())
    folder = parent / f".shared-{os.urandom(8).hex()}"
    try:
        folder.mkdir()
    except OSError as error:
        raise Refused(
            f"can't make a directory in {parent}: {error.strerror}; choose another outputs="
        ) from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
