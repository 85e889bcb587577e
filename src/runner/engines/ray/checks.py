"""Holds a Ray cluster against what a task's units need, before the run starts."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from runner.engines.engine import Resources
from runner.engines.ray.connection import Node, last_line, nodes
from runner.engines.ray.node import DriverEnvironment, inspect
from runner.errors import Refused
from runner.inputs.input import Input
from runner.terminal import warn

_TIMEOUT_S = 120


def check_cluster(resources: Resources, outputs: Path, inputs: Iterable[Input]) -> None:
    """Raises `Refused` unless every node that could be given a unit can run it."""
    cpus, gpus = resources.unit_cpus, resources.unit_gpus
    able = [node for node in nodes() if node.slots(cpus, gpus)]
    expected = DriverEnvironment.here(resources.module, resources.libraries)
    first_files = [file.location for each in inputs for file in each.files()[:1] if file.path]
    with _new_folder(outputs) as folder:
        findings = _inspect_all(able, expected, folder, first_files) if able else {}
    if not findings:
        needs = f"{cpus} CPU{'s' * (cpus > 1)}{' and a GPU' if gpus else ''}"
        raise Refused(f"a unit needs {needs} on one node; add such a node")
    if faults := [(node, fault) for node, (fault, _) in findings.items() if fault]:
        others = f" ({len(faults)} of {len(able)} nodes can't run units)" if faults[1:] else ""
        raise Refused(f"the Ray node {faults[0][0].name} {faults[0][1]}{others}")
    # Only a warning, as the task may read an input itself and never hand it to a unit.
    for path, node in {path: n for n, (_, unseen) in findings.items() for path in unseen}.items():
        warn(f"the Ray node {node.name} can't see {path}, so can't read it")


def _inspect_all(
    able: Sequence[Node], expected: DriverEnvironment, folder: Path, inputs: list[str]
) -> dict[Node, tuple[str | None, list[str]]]:
    remote = ray.remote(num_cpus=0)(inspect)
    asked = {
        node: remote.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(expected, folder / node.id, inputs)
        for node in able
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=_TIMEOUT_S)
    findings: dict[Node, tuple[str | None, list[str]]] = {}
    for node, answer in asked.items():
        try:
            findings[node] = ray.get(answer, timeout=1)
        except TimeoutError:
            findings[node] = f"gave no answer in {_TIMEOUT_S} s; see `ray status`", []
        except RayError as error:
            if node in nodes():  # one that has just left the cluster is given no units
                fix = "install the same environment on every node"
                findings[node] = f"can't run runner ({last_line(error)}); {fix}", []
    return findings


@contextmanager
def _new_folder(outputs: Path) -> Iterator[Path]:
    """Makes a temporary folder in the outputs root or, if there is none yet, where it will be."""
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
