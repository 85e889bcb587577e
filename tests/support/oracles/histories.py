"""Random histories of a project, after each step of which reuse must be right."""

import random
import shutil
import signal
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from runner.storage.files import files_in
from tests.support.oracles.forks import Tripwire, expect, run_forked
from tests.support.oracles.project import PARTS, Project
from tests.support.readers import READERS, WITH_LIBRARIES

STEPS = 25
_IDLE = ("unreached module", "notes", "driver")
_Step = Callable[[Project, random.Random], object]


def run_histories(name: str, seeds: range, folder: Path) -> None:
    """Holds these histories to the oracle `stale` or `twice`, and prints what happened."""
    oracle = {"stale": never_stale, "twice": never_twice}[name]
    tally = Counter[str]()
    for way in WITH_LIBRARIES:
        exec(READERS[way], {})  # so that no fork has to import them
    for seed in seeds:
        tally += oracle(seed, folder / "project")
        shutil.rmtree(folder / "project")
    counts = ", ".join(f"{what} {count}" for what, count in sorted(tally.items()))
    print(f"{name}: all {len(seeds) * STEPS} steps held; {counts}")


def never_stale(seed: int, folder: Path, steps: int = STEPS) -> Counter[str]:
    """After any step, a run gives the bytes of one with `reuse=false`. Returns what happened."""
    rng, project, tally = random.Random(seed), _project(seed, folder), Counter[str]()
    _, expected = project.run("reuse=false")
    for number in range(steps):
        step = rng.choice([*_CHANGES, *_CHANGES, *_FAULTS, *_HARMLESS])
        step(project, rng)
        record, found = project.run()
        if step not in _OUTPUT_STEPS:
            _, expected = project.run("reuse=false", f"outputs={folder / 'fresh'}")
            shutil.rmtree(folder / "fresh")
        expect(found == expected, f"history {seed} is stale after step {number}, {step.__name__}")
        tally.update({step.__name__: 1}, **record.units)
    return tally


def never_twice(seed: int, folder: Path, steps: int = STEPS) -> Counter[str]:
    """After a step that can't matter, a run computes nothing. Returns what happened."""
    rng, project, tally = random.Random(seed), _project(seed, folder), Counter[str]()
    _, expected = project.run()
    for number in range(steps):
        step = rng.choice([*_HARMLESS, kill_a_run_of_other_settings])
        step(project, rng)
        record, found = project.run()
        where = f"history {seed} after step {number}, {step.__name__}"
        expect(not record.units["computed"], f"{where}, computed {record.units['computed']} units")
        expect(found == expected, f"{where}, gave other bytes")
        tally.update({step.__name__: 1}, **record.units)
    return tally


def _project(seed: int, folder: Path) -> Project:
    """Returns a project that reads in four ways. Any four histories in a row have them all."""
    return Project(folder, [list(READERS)[(4 * seed + n) % len(READERS)] for n in range(4)])


def edit_what_is_read_unnamed(project: Project, rng: random.Random) -> None:
    project.write_number(rng.randrange(len(project.ways)), rng.randrange(2))


def add_or_remove_a_file(project: Project, rng: random.Random) -> None:
    file = project.root / rng.choice(["bbb/listed", "ccc"])
    file.unlink() if file.exists() else file.touch()


def change_a_variable(project: Project, rng: random.Random) -> None:
    project.variable = str(rng.randrange(2))


def add_what_nothing_looks_for(project: Project, rng: random.Random) -> None:
    project.write(rng.choice(["code/new{}.py", "aaa/new{}", "new{}.md"]).format(rng.random()), "")


# Each part has few versions, so that earlier states come back.


def edit_code(project: Project, rng: random.Random) -> None:
    project.edit(rng.choice([part for part in PARTS if part not in _IDLE]), rng.randrange(2))


def upgrade_a_library(project: Project, rng: random.Random) -> None:
    project.install("oracle_library", rng.randrange(2))


def edit_an_input(project: Project, rng: random.Random) -> None:
    number, version = rng.randrange(4), rng.randrange(2)
    if number and rng.random() < 0.3:
        (project.root / f"inputs/{number}.txt").unlink(missing_ok=True)
    else:
        project.write(f"inputs/{number}.txt", f"{number}{version}", rng.choice([version, None]))


def change_a_setting(project: Project, rng: random.Random) -> None:
    project.settings[rng.choice(["scale", "size"])] = rng.randrange(2)


def change_the_device(project: Project, rng: random.Random) -> None:
    project.settings["device"] = "gpu" if project.settings["device"] == "cpu" else "cpu"


def kill_after_a_change(project: Project, rng: random.Random) -> None:
    rng.choice(_CHANGES)(project, rng)
    _kill(project, rng)


def damage_an_output(project: Project, rng: random.Random) -> None:
    """Overwrites, cuts or deletes an output, a unit's file or a journal entry of the last run."""
    run = (project.outputs / "oracle/latest").resolve()
    file = rng.choice([run / "whole.txt", *files_in(run / "parts"), *files_in(run / ".units")])
    file.chmod(0o644)
    data = file.read_bytes()
    file.write_bytes(rng.choice([data[::-1], data[: len(data) // 2], data]))
    if rng.random() < 0.3:
        file.unlink()


def delete_a_run(project: Project, rng: random.Random) -> None:
    shutil.rmtree(rng.choice(sorted(project.outputs.glob("oracle/v*"))))


def edit_what_no_unit_reaches(project: Project, rng: random.Random) -> None:
    project.edit(rng.choice(_IDLE), rng.randrange(1000))


def upgrade_another_library(project: Project, rng: random.Random) -> None:
    project.install("oracle_colours", rng.randrange(1000))


def touch_the_code(project: Project, rng: random.Random) -> None:
    for file in (*files_in(project.root / "code"), *files_in(project.root / "aaa")):
        file.touch()


def change_an_idle_setting(project: Project, rng: random.Random) -> None:
    project.settings[rng.choice(["unused", "workers", "seed"])] = rng.randint(1, 2)


def prune(project: Project, rng: random.Random) -> None:
    result = run_forked(["prune", "--outputs", project.outputs, "--keep", rng.randint(1, 3), "-y"])
    expect(result.returncode == 0, result.stderr)


def damage_the_index(project: Project, rng: random.Random) -> None:
    files = files_in(index := project.outputs / "oracle/.index")
    for file in rng.sample(files, rng.choice([1, len(files) // 2, len(files)])):
        if text := rng.choice(["", "", "v0001", "v9", "\0"]):
            file.write_text(text.strip("\0"))
        else:
            file.unlink()
    if rng.random() < 0.2:
        shutil.rmtree(index)


def kill_a_run_of_other_settings(project: Project, rng: random.Random) -> None:
    _kill(project, rng, f"scale={rng.randrange(2, 1000)}")


def _kill(project: Project, rng: random.Random, *more: str) -> None:
    victim, most = rng.choice([("runner", 60), ("worker", 15)])
    note = project.root / "operations"
    tripwire = Tripwire(victim, project.outputs, note, rng.randint(1, most), signal.SIGKILL)
    project.start(*more, tripwire=tripwire)
    tripwire.take_struck()


_CHANGES: list[_Step] = [
    *[edit_code, edit_what_is_read_unnamed] * 3,
    add_or_remove_a_file,
    change_a_variable,
    upgrade_a_library,
    edit_an_input,
    change_a_setting,
    change_the_device,
]
_FAULTS: list[_Step] = [*[kill_after_a_change, damage_an_output] * 3, delete_a_run]
_OUTPUT_STEPS = (damage_an_output, delete_a_run, prune, damage_the_index)
"""They change only the outputs root, which a fresh run doesn't see."""
_HARMLESS: list[_Step] = [
    edit_what_no_unit_reaches,
    add_what_nothing_looks_for,
    upgrade_another_library,
    touch_the_code,
    change_an_idle_setting,
    prune,
    damage_the_index,
]
