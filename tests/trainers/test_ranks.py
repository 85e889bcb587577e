"""A training in two processes is one run, whatever starts them."""

import pytest

from tests.support.trainings import LIGHTNING, TIMM, TRANSFORMERS, Project, printed_in


def check_is_whole(run, training, lr):
    printed = printed_in(run)
    assert (run.status, run.warnings, printed.processes) == ("succeeded", [], 2)
    assert printed.best.resolve(strict=True).is_relative_to(run.path / "files")
    assert run.settings[training.lr_setting] == lr
    assert training.name in run.versions
    if training.is_app:
        assert run.metrics.keys() == {"result", "train/loss", "val/loss", "epoch"}


@pytest.mark.parametrize(
    ("training", "launcher"),
    [
        (LIGHTNING, "runner -- torchrun --nproc_per_node=2"),
        (TRANSFORMERS, "runner -- torchrun --nproc_per_node=2"),
        (TIMM, "runner -- torchrun --nproc_per_node=2"),
        # On CPUs, its own launcher for several processes is MPI's.
        (TRANSFORMERS, "runner -- accelerate launch --multi_gpu --num_processes=2"),
        (LIGHTNING, "torchrun --nproc_per_node=2 --no-python runner"),
        (TIMM, "torchrun --nproc_per_node=2 --no-python runner"),
    ],
    ids=lambda each: getattr(each, "name", each),
    scope="function",
)
def test_a_launchers_ranks_make_one_run(project, training, launcher):
    before = {*project.folder.iterdir()}
    project.type(f"{launcher} {training.words} {training.two_ranks} {training.lr}0.2")

    (run,) = project.runs()
    check_is_whole(run, training, 0.2)
    assert training.lr_setting in run.changed
    assert {*project.folder.iterdir()} - before == {project.folder / "outputs"}


def test_lightnings_own_ranks_join_each_job_of_the_sweep_in_its_config(tmp_path):
    project = Project(LIGHTNING, tmp_path / "project")
    project.type("runner src/train.py --config-name search trainer=ddp")

    for run, lr in zip(project.runs(), [0.1, 0.01], strict=True):
        check_is_whole(run, LIGHTNING, lr)
    assert len(list(project.folder.glob("outputs/sweeps/v*"))) == 1
    assert not (project.folder / "logs").exists()
