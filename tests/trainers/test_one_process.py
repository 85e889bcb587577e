"""Real trainings give under runner what they give under `python`."""

import subprocess

from tests.support.trainings import ENVIRONMENT, TIMM, names_in, printed_in


def test_a_training_runs_as_it_is_in_an_environment_without_runner(project, training, oracle):
    project.type(f"runner {training.words}")

    (run,) = project.runs()
    printed, files = printed_in(run), run.path / "files"
    assert (run.status, run.warnings, printed.epochs) == ("succeeded", [], [*range(9)])
    assert printed.weights == oracle.weights
    assert printed.best.resolve() == files / oracle.best
    assert run.settings[training.lr_setting] == 0.1

    frozen = subprocess.check_output([ENVIRONMENT / "bin/pip", "freeze"], text=True)
    assert "runner" not in frozen
    for library in ("torch", training.name):
        line = f"{library}=={run.versions[library]}"
        assert line in frozen.split()
        assert line in (run.path / "environment.txt").read_text().split()


def test_a_sweep_trains_each_point_in_a_run_of_its_own(project, training, oracle):
    project.type(f"runner -m {training.words} {training.lr}0.1,0.01")

    usual, slow = runs = project.runs()
    assert [run.settings[training.lr_setting] for run in runs] == [0.1, 0.01]
    assert printed_in(usual).weights == oracle.weights != printed_in(slow).weights
    for run in runs:
        assert printed_in(run).best.resolve(strict=True).is_relative_to(run.path / "files")


def test_killed_and_resumed_twice_it_carries_on_and_keeps_its_best(project, training, oracle):
    words = training.resume if training.is_app or not training.resume else f"-- {training.resume}"
    project.type(f"runner {training.words}", killed_at=3)
    project.type(f"runner resume train {words}", killed_at=6)
    project.type("runner resume train")

    runs = project.runs()
    assert [run.status for run in runs] == ["interrupted", "interrupted", "succeeded"]
    assert [printed_in(run).epochs[0] for run in runs] == [0, 3, 6]
    assert [leg.epochs[0] for leg in oracle.legs] == [0, 3, 6]
    assert not [each for each in runs[1].warnings if "read none" in each]
    printed, files = printed_in(runs[-1]), runs[-1].path / "files"
    assert (printed.weights, runs[-1].warnings) == (oracle.weights, [])
    assert printed.best.resolve(strict=True) == files / oracle.best
    assert (runs[0].path / "files" / oracle.best).exists(), "the best must precede the first kill"
    assert names_in(files) == names_in(oracle.folder)
    assert links_in(files) == links_in(oracle.folder)
    assert bool(links_in(files)) == (training is TIMM)
    project.type("runner verify train/latest")


def links_in(folder):
    """The groups of names that are one file."""
    groups = {}
    for name in names_in(folder):
        groups.setdefault((folder / name).stat().st_ino, []).append(name)
    return [names for names in groups.values() if names[1:]]
