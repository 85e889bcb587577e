"""Counts the right verdicts over many runs, on broken servers and on healthy real ones."""

import io
import json
import random
import re
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import runner
from tests.support.serving import real_servers
from tests.support.serving.mock_server import serving
from tests.support.serving.real_servers import RealServer
from tests.support.serving.twins import TWINS
from tests.support.serving.verdicts import failures, having
from tests.support.serving.zoo import ZOO, write_samples


def _check(folder: Path, settings: dict[str, Any]) -> runner.Record:
    with redirect_stderr(io.StringIO()):
        return runner.run("serving_check", settings | {"outputs": folder / "outputs"})


def zoo(folder: Path, runs: int) -> None:
    """Each run has other samples, and a fresh server."""
    for name, broken in ZOO.items():
        right = 0
        for seed in range(runs):
            with serving("kserve+http", broken.model()) as server:
                record = _check(
                    folder, write_samples(folder, seed) | {"endpoints": server.endpoint}
                )
            check, evidence = next(iter(failures(record).items()), ("", ""))
            right += check == broken.check and bool(re.search(broken.evidence, evidence))
        print(f"{name:16} failed with the right evidence in {right} of {runs}", flush=True)


def twins(folder: Path, runs: int) -> None:
    for name, pair in TWINS.items():
        passed = caught = 0
        for seed in range(runs):
            with pair.serving(folder, False, seed) as settings:
                passed += _check(folder, settings | {"strict": True}).status == "succeeded"
            with pair.serving(folder, True, seed) as settings:
                evidence = failures(_check(folder, settings | {"strict": True})).get("batch 1", "")
            caught += bool(re.search(pair.evidence, evidence))
        counts = f"in {caught} of {runs}; its healthy twin passed in {passed}"
        print(f"{name:22} failed with the right evidence {counts}", flush=True)


def write_uci_rows(path: Path) -> Path:
    generator = random.Random(0)
    rows = [", ".join(f"{generator.uniform(-1, 1):.4f}" for _ in range(13)) for _ in range(16)]
    path.write_text("".join(json.dumps({"x": row}) + "\n" for row in rows))
    return path


def _passes(
    name: str, server: RealServer, runs: int, more: Callable[[int], dict[str, Any]]
) -> None:
    passed = unjudged = 0
    with server.running():
        for run in range(runs):
            record = _check(server.folder, server.client | more(run))
            passed += record.status == "succeeded"
            unjudged += any("concurrent" in check for check in having("skipped", record))
            for check, evidence in failures(record).items():
                print(f"  {check}: {evidence}")
    note = f"the concurrent check was skipped in {unjudged}"
    print(f"{name:16} passed in {passed} of {runs}; {note}", flush=True)


def paddle(folder: Path, runs: int) -> None:
    server = real_servers.uci(folder)
    write_uci_rows(server.client["data.in"])
    first = {"truth.model": str(folder / "uci_housing_model"), "server.python": server.python}
    later = {"truth.file": folder / "outputs/serving_check/v0001/answers.jsonl"}
    _passes("Paddle", server, runs, lambda run: later if run else first)


def mlserver(folder: Path, runs: int) -> None:
    truth = {"truth.file": folder / "truth.jsonl"}
    _passes("MLServer", real_servers.mlserver(folder), runs, lambda _: truth)


def triton(folder: Path, runs: int) -> None:
    truth = {"truth.file": folder / "truth.jsonl"}
    _passes("Triton", real_servers.triton(folder, ["linear"]), runs, lambda _: truth)


def llama(folder: Path, runs: int) -> None:
    greedy = {"truth.skip": True, "parameters": {"temperature": 0, "max_tokens": 16}}
    _passes("llama.cpp", real_servers.llama(folder), runs, lambda run: greedy | {"seed": run})


def minilm(folder: Path, runs: int) -> None:
    _passes("int8 MiniLM", real_servers.minilm(folder), runs, lambda _: {"cosine": 0.98})


PARTS = {part.__name__: part for part in (zoo, twins, paddle, mlserver, triton, llama, minilm)}
