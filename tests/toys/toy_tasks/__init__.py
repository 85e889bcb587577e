"""Small tasks for testing the core. The `toys` fixture puts them on the path as a plugin."""

import json
import os
import signal
import time
from pathlib import Path

from pydantic import SecretStr

from runner import Chart, Config, Failed, Input, Metric, Output, Table, Task, hookimpl, tick


class Data(Config):
    in_: Input
    """Text files."""


class Shout(Config):
    data: Data
    suffix: str = ""
    """Added to each file."""
    unused: int = 0
    """Never reaches the units."""


def shout_file(file, folder, suffix):
    """Upper-cases a file. While `$TOY_FAULTS/NAME` exists, it says how this unit misbehaves."""
    text = file.read_text()
    fault = Path(os.environ.get("TOY_FAULTS", "/nonexistent"), file.name)
    with (folder / "loud.txt").open("w") as out:
        out.write(text[:1].upper())
        out.flush()
        if fault.exists():
            misbehave(fault)
        out.write(text[1:].upper() + suffix)
    tick(1)
    return len(text)


def misbehave(fault):
    kind = fault.read_text()
    if kind == "raise":
        raise ValueError("bad luck")
    if kind == "die once":
        fault.unlink()
    if kind.startswith("die"):
        os.kill(os.getpid(), signal.SIGKILL)
    fault.with_suffix(".reached").touch()
    time.sleep(60)


def shout(settings, run):
    print("a task's own print")
    characters = 0
    with run.output("names").open("w") as names:
        for done in run.map(shout_file, settings.data.in_.files(), suffix=settings.suffix):
            done.link("loud.txt", run.output("loud") / f"{done.index:03}.txt")
            print(done.unit.name, file=names, flush=True)
            characters += done.value
    return {"characters": characters}


class Score(Config):
    x: float = 1
    """The score peaks at 3."""
    y: int = 0
    """Added to the score."""
    noise: list[float] = []
    """Added to the score, by the run's number."""
    note: str = ""
    """Any text."""
    tags: list[str] = []
    """Any texts."""
    headers: dict[str, SecretStr] = {}
    """Credentials."""
    env: dict[str, str] = {}
    """Variables."""
    fail_at: float | None = None
    """The x that fails."""
    hang_at: float | None = None
    """The x that hangs."""


def score(settings, run):
    run.log.debug("headers: %s", [value.get_secret_value() for value in settings.headers.values()])
    if settings.x == settings.fail_at:
        raise Failed(f"x is {settings.x:g} {settings.note}".strip())
    if settings.x == settings.hang_at:
        (run.path / "hanging").touch()
        time.sleep(60)
    rows = [{"step": step, "loss": 1 / step, "note": settings.note} for step in range(1, 6)]
    run.output("curve").write_text("".join(json.dumps(row) + "\n" for row in rows))
    noise = settings.noise[int(run.path.name[1:]) - 1] if settings.noise else 0
    return {"score": 10 - (settings.x - 3) ** 2 + settings.y + noise, "cost": settings.x}


@hookimpl
def runner_tasks():
    curve = Chart("step", ["loss"], "step", "loss (nats)")
    return [
        Task(
            "shout",
            shout,
            Shout,
            summary="Upper-case text files.",
            outputs={"loud": Output("loud/", "The texts."), "names": Output("names.txt")},
            metrics={"characters": Metric("characters", better="higher", headline=True)},
            deterministic=True,
        ),
        Task(
            "score",
            score,
            Score,
            summary="A parabola.",
            outputs={"curve": Output("curve.jsonl", show=[curve, Table(), Table(count_by="note")])},
            metrics={
                "score": Metric("score (points)", better="higher", headline=True),
                "cost": Metric("cost (coins)", better="lower", headline=True),
            },
        ),
    ]
