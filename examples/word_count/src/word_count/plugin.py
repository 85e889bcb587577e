"""The task's declaration. Every `runner` command loads this file, so import nothing heavy here."""

from pathlib import Path

from runner import Config, Input, Metric, Output, Table, Task, hookimpl


class Data(Config):
    in_: Input
    """Text files in UTF-8."""


class Settings(Config):
    data: Data
    min_length: int = 1
    """Shorter words are left out."""


def samples(folder: Path) -> dict[str, Path]:
    """Input for `runner demo` and for the conformance check."""
    (folder / "a.txt").write_text("To be, or not to be")
    (folder / "b.txt").write_text("That is the question")
    return {"data.in": folder}


@hookimpl
def runner_tasks() -> list[Task]:
    return [
        Task(
            "word_count",
            "word_count.task:count",
            Settings,
            summary="Count the words in text files.",
            outputs={"counts": Output("counts.csv", "The words by frequency.", show=[Table()])},
            metrics={"words": Metric("words counted", better="higher", headline=True)},
            deterministic=True,
            demo=samples,
            presets=["word_count.conf.preset"],
        )
    ]
