"""The guest changes nothing about what a process can do."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.watching import record_in, wait_until

HABITS = """
    import multiprocessing, os, sys
    from runner import log_metrics

    def child(way):
        log_metrics({way: 1})

    def main():
        for way in ("fork", "spawn", "forkserver"):
            process = multiprocessing.get_context(way).Process(target=child, args=[way])
            process.start()
            process.join()
        if os.fork() == 0:
            return {"from a fork": 1}
        os.wait()
        answer = int(input("how many? "))
        breakpoint()
        log_metrics({"answer": answer})
        print("last words")
        os._exit(0)

    if __name__ == "__main__":
        main()
"""
SAVES = """
    import os, pathlib, signal, sys, time
    def main():
        files = pathlib.Path(os.environ["RUNNER_FILES"])
        signal.signal(signal.SIGUSR1, lambda *_: pathlib.Path("warned").touch())
        try:
            pathlib.Path("started").touch()
            time.sleep(100)
        except KeyboardInterrupt:
            (files / "saved").touch()
    if __name__ == "__main__":
        main()
"""
TYPES = """
    from __future__ import annotations
    import enum
    from dataclasses import dataclass
    from pathlib import Path
    from typing import List, Literal, Optional

    class Kind(enum.Enum):
        A = "a"
        B = "b"

    @dataclass
    class Optim:
        lr: float = 0.1
        betas: tuple[float, ...] | None = (0.9, 0.99)

    def show(data: Path, optim: Optim, kind: Kind = Kind.A, mode: Literal["x", "y"] = "x",
             sizes: List[int] = [], steps: Optional[int] = None, name="a",
             rate: float | None = None, tags: list[str] = []):
        print([data, optim, kind.name, mode, sizes, steps, name, rate, tags])
"""


@pytest.mark.parametrize("target", ["train.py", "train.py:main"])
def test_fork_spawn_input_breakpoint_and_a_sudden_exit_work(cli, write, python, target):
    write({"train.py": HABITS})
    process = cli.start(target, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate("21\np answer * 2\nc\n")
    assert (process.returncode, "how many? " in stderr, "(Pdb) 42" in stderr) == (0, True, True)
    assert record_in(stdout)["metrics"] == {"fork": 1, "spawn": 1, "forkserver": 1, "answer": 21}
    assert "last words" in Path(stdout.strip(), "run.log").read_text()


@pytest.mark.parametrize("target", ["train.py", "train.py:main"])
def test_signals_reach_the_code(cli, write, python, tmp_path, target):
    write({"train.py": SAVES})
    process = cli.start(target)
    wait_until((tmp_path / "started").exists)
    process.send_signal(signal.SIGUSR1)
    wait_until((tmp_path / "warned").exists)
    process.send_signal(signal.SIGINT)
    run = Path(process.communicate(timeout=20)[0].strip())
    assert (process.returncode, record_in(run)["status"]) == (130, "interrupted")
    assert (run / "files/saved").exists()


def test_a_functions_values_get_their_types_without_any_library(typed, write, bare):
    write({"f.py": TYPES})
    words = ["data=a b", "optim.betas=[0,1]", "kind=b", "mode=y", "sizes=[1,2]", "steps=1e3"]
    done = typed("f.py:show", *words, "name=007", "rate=1", "tags=[1.10]")
    expected = (
        "[PosixPath('a b'), Optim(lr=0.1, betas=(0.0, 1.0)), 'B', 'y', [1, 2], 1000, '007', 1.0, "
        "['1.10']]"
    )
    assert expected in done.stderr
    assert (
        "mode can't be 'z': it should be one of x, y"
        in typed("f.py:show", "data=a", "mode=z").stderr
    )


def test_any_other_type_takes_the_interpreters_pydantic(typed, write, python):
    source = """
        import datetime, pydantic
        class Data(pydantic.BaseModel):
            size: int = 1
        def f(day: datetime.date, data: Data = Data()):
            return day.year + data.size
    """
    write({"f.py": source})
    done = typed("f.py:f", "day=2024-05-01", "data.size=2")
    assert (done.returncode, done.stdout and record_in(done.stdout)["metrics"]) == (
        0,
        {"result": 2026},
    ), done.stderr
    assert "day can't be 'soon'" in typed("f.py:f", "day=soon").stderr


def test_without_pydantic_such_a_type_names_the_command_that_installs_it(typed, write, bare):
    write({"f.py": "import datetime\ndef f(day: datetime.date): pass"})
    done = typed("f.py:f", "day=2024-05-01")
    assert (done.returncode, f"{bare} -m pip install pydantic" in done.stderr) == (2, True)
