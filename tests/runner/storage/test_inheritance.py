"""Which of an earlier run's points a resumed run keeps."""

import json
import random

from runner.storage.inheritance import drop_superseded


def kept(file, earlier, later):
    before, after = ("".join(f"{json.dumps(row)}\n" for row in rows) for rows in (earlier, later))
    file.write_text(before + after)
    drop_superseded(file, len(before))
    return [json.loads(line) for line in file.read_text().splitlines()]


def training(steps, every, attempt):
    """Yields what a training logs. `every` says how many steps lie between the points of a name."""
    for step in steps:
        for name in (name for name in every if (step + 1) % every[name] == 0):
            yield {"step": step // every[name] if name == "by_epoch" else step, name: attempt}


def test_the_curves_are_those_of_a_training_that_never_stopped(tmp_path):
    rng = random.Random(0)
    for _ in range(500):
        every = {"loss": 1, "acc": rng.randint(1, 6), "by_epoch": rng.randint(1, 6)}
        crash = rng.randint(1, 20)
        checkpoint = rng.randint(0, crash)
        later = list(training(range(checkpoint, rng.randint(checkpoint + 1, 25)), every, 2))
        expected = [*training(range(checkpoint), every, 1), *later]
        found = kept(tmp_path / "curves", training(range(crash), every, 1), later)
        assert found == expected, (every, crash, checkpoint)


def test_a_line_of_several_names_loses_only_those_that_were_logged_again(tmp_path):
    earlier = [{"step": step, "a": 1, "b": 1} for step in range(3)]
    later = [{"step": 1, "a": 2}, {"step": 3, "b": 2}]
    assert kept(tmp_path / "curves", earlier, later) == [
        earlier[0],
        {"step": 1, "b": 1},
        {"step": 2, "b": 1},
        *later,
    ]


def test_nothing_is_dropped_without_steps_or_when_nothing_new_was_logged(tmp_path):
    earlier = [{"step": 0, "loss": 1}, {"loss": 2}]
    for later in ([], [{"loss": 3}], [{"step": 0, "test": 1}]):
        assert kept(tmp_path / "curves", earlier, later) == [*earlier, *later]
