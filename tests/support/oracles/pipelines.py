"""Holds a pipeline that reuses steps against one that reuses nothing, over a random history."""

import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from unittest import mock

import runner

FLOW = """
scale: 1
steps:
  gather:
    command: sh gather.sh
  train:
    task: train.py
    source: ${step:gather}/files/all
    scale: ${scale}
  score:
    task: score.py:evaluate
    model: ${step:train}/files/model
"""
# Each has one number, which an edit changes.
FILES = {
    "gather.sh": 'python gath*.py "$RUNNER_FILES" $(cat ex*a.txt) NUMBER',
    "gather.py": """
import os, sys, pathlib, offset
texts = [file.read_text() for file in pathlib.Path("atad"[::-1]).iterdir()]
total = sum(map(int, [*texts, *sys.argv[2:], os.getenv("ORACLE_SHIFT", "0")]))
pathlib.Path(sys.argv[1], "all").write_text(str(total + offset.VALUE + NUMBER))
""",
    "train.py": """
import os, pathlib, hydra
@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(cfg):
    import late
    value = int(pathlib.Path(cfg.source).read_text()) // 2 * cfg.scale + cfg.bias + cfg.model.width
    pathlib.Path(os.environ["RUNNER_FILES"], "model").write_text(str(value + late.VALUE + NUMBER))
main()
""",
    "score.py": """
from pathlib import Path
import offset
def evaluate(model: Path):
    labels = Path("slebal"[::-1] + ".txt")
    return int(model.read_text()) * 100 + int(labels.read_text()) + offset.VALUE + NUMBER
""",
    "conf/config.yaml": "defaults: [{model: a}, _self_]\nsource: ???\nscale: 1\nbias: NUMBER",
    "conf/model/a.yaml": "width: NUMBER",
    "conf/model/b.yaml": "width: 1NUMBER",
    "offset.py": "VALUE = NUMBER",
    "late.py": "VALUE = NUMBER",
    "data/a": "NUMBER",
    "extra.txt": "NUMBER",
    "labels.txt": "NUMBER",
}
EVENTS = ["edit"] * 5 + ["set", "add or remove", "damage", "delete", "touch"]


def play(folder: Path, seed: int, steps: int) -> Counter[str]:
    """Raises `AssertionError` at the first difference. Returns how often each thing happened."""
    generator, counts = random.Random(seed), Counter[str]()
    with chdir(folder), mock.patch.dict(os.environ):
        Path("flow.yaml").write_text(FLOW)
        for name in FILES:
            _write(name, 0)
        settings: dict[str, object] = {}
        runner.run("flow.yaml")
        for _ in range(steps):
            event = generator.choice(EVENTS)
            _apply(event, generator, settings)
            reusing = runner.run("flow.yaml", settings)
            shutil.rmtree("fresh", ignore_errors=True)
            fresh = runner.run("flow.yaml", {**settings, "outputs": "fresh", "reuse": False})
            assert reusing.status == "succeeded", reusing.error
            assert list(_results(reusing)) == list(_results(fresh)), f"stale after {event}"
            reused = sum(step["reused"] for step in reusing.steps.values())
            assert event != "touch" or reused == len(reusing.steps), "a touch made a step run"
            counts.update({event: 1, "steps reused": reused, "steps run": 3 - reused})
    return counts


def _apply(event: str, generator: random.Random, settings: dict[str, object]) -> None:
    runs = sorted(Path("outputs").glob("[gt]*/v*"))
    if event == "edit":
        _write(generator.choice(list(FILES)), generator.randrange(3))
    elif event == "set":
        settings.update(scale=generator.randint(1, 2), **{"train.model": generator.choice("ab")})
        os.environ["ORACLE_SHIFT"] = generator.choice("04")
    elif event == "add or remove" and Path("data/b").exists():
        Path("data/b").unlink()
    elif event == "add or remove":
        Path("data/b").write_text("2")
    elif event == "damage":
        for file in generator.choice(runs).glob("files/[am]*"):
            file.chmod(0o644)
            file.write_text("9" * file.stat().st_size)
    elif event == "delete":
        shutil.rmtree(generator.choice(runs))
    else:
        for name in FILES:
            Path(name).touch()


def _write(name: str, number: int) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(FILES[name].replace("NUMBER", str(number)))


def _results(record: runner.Record) -> Iterator[object]:
    yield record.metrics
    yield from (
        (record.path / name).read_text()
        for name in ("steps/gather/files/all", "steps/train/files/model")
    )
