from pathlib import Path

import pytest

import runner
from tests.support.watching import record_in

SCORE = '''
    from __future__ import annotations
    import json, os
    from dataclasses import dataclass, field
    from pathlib import Path
    from typing import TYPE_CHECKING
    import numpy as np
    from pydantic import BaseModel
    from runner import Run, log_metrics
    from maths import double
    if TYPE_CHECKING:
        from torch import Tensor

    @dataclass
    class Optim:
        lr: float = 0.1
        betas: tuple[float, float] = (0.9, 0.99)

    class Data(BaseModel):
        folder: Path = Path("data")

    def show(name: str, data: Data, optim: Optim = Optim(lr=0.5), /, *, seed=1, task="t",
             json=False, act=np.tanh, mask: Tensor = None, shape=(1, 2)):
        """Shows its arguments."""
        print(repr([name, data, optim, seed, task, json, act.__name__, mask, shape]))

    def figures():
        log_metrics({"loss": 2, "val": {"acc": np.float32(0.5)}, "note": "text"}, step=np.int64(0))
        log_metrics({"loss": 1}, step=1)
        return {"val": {"acc": np.array([0.75])}, "text": "a"}

    def unit(number, folder):
        return double(number)

    def mapped(run: Run, count: int = 3):
        (run.files / "pid").write_text(str(os.getpid()))
        return sum(done.value for done in run.map(unit, range(count)))
'''


@pytest.fixture(autouse=True)
def project(write):
    write({"score.py": SCORE, "maths.py": "def double(n): return 2 * n"})


def test_parameters_are_typed_by_annotations_and_defaults(typed):
    words = ["name=1.10", "data.folder=a b", "optim.betas=[0,1]", "seed=7", "task=3", "json=true"]
    done = typed("score.py:show", *words)
    expected = (
        "['1.10', Data(folder=PosixPath('a b')), Optim(lr=0.5, betas=(0.0, 1.0)), 7, '3', True, "
        "'tanh', None, (1, 2)]"
    )
    assert expected in done.stderr
    assert done.stdout.endswith("/outputs/score_show/v0001\n")
    assert (
        expected.replace("7", "8").partition("Optim")[2]
        in typed("rerun", "score_show/latest", "seed=8").stderr
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["score.py:shwo"], "did you mean show?"),
        (["score.py:show"], "needs name"),
        (["score.py:show", "name=a", "optim.lrr=1"], "did you mean optim.lr?"),
        (["score.py:show", "name=a", "seed=0.5"], "seed can't be 0.5"),
        (["nowhere.at.all:show"], "No module named 'nowhere'"),
    ],
)
def test_a_wrong_call_is_refused(typed, arguments, words):
    done = typed(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not Path("outputs").exists()


def test_help_lists_the_keys(typed):
    shown = typed("score.py:show", "--help").stdout
    assert ("Shows its arguments." in shown, "optim.lr=0.5" in shown) == (True, True)


def test_returned_metrics_win_over_the_last_logged(typed):
    record = runner.run("score:figures")
    assert record.metrics == {"val.acc": 0.75, "loss": 1}
    lines = (record.path / "metrics.jsonl").read_text().splitlines()
    assert lines == [
        '{"step": 0, "loss": 2, "val.acc": 0.5, "note": null}',
        '{"step": 1, "loss": 1}',
    ]


def test_a_parameter_gets_the_run_and_its_units_are_reused(typed, write):
    first, second = (record_in(typed("score.py:mapped", f"count={n}").stdout) for n in (2, 3))
    assert (first["metrics"], second["metrics"]) == ({"result": 2}, {"result": 6})
    assert second["units"] == {"computed": 1, "reused": 2, "failed": 0}
    assert ("numpy" in second["versions"], second["outputs"]["files"]["files"]) == (True, 1)
    write({"maths.py": "def double(n): return 2 * n + 1"})
    assert record_in(typed("score.py:mapped").stdout)["metrics"] == {"result": 9}
