"""Observing a real training leaves its weights as they are, and tells when it needn't run again."""

import json

import pytest

from runner.traces.trace import Trace
from tests.support.trainings import LIGHTNING, TIMM, TRANSFORMERS, Project, printed_in


def write_flow(project, training, launcher=None):
    """Makes the training the one step of a pipeline."""
    script, *words = training.words.split()
    if training is TRANSFORMERS:
        project.cache_model("tiny/bert", "a" * 40, {"model_type": "bert", "hidden_act": "relu"})
        words += ["--config_name", "tiny/bert"]
    step = {"task": script} | ({"args": words} if words else {})
    if launcher:
        step = {"command": [*launcher.split(), script, *words, *training.two_ranks.split()]}
    (project.folder / "flow.yaml").write_text(json.dumps({"steps": {"fit": step}}))


def trainings_in(project):
    return [run for run in project.runs() if not run.steps]


def check_is_reused(project):
    (project.folder / "notes.md").write_text("Nothing reads this.")
    printed = project.type("runner flow.yaml")
    assert project.runs()[-1].steps["fit"]["reused"], printed.text


def test_a_step_is_reused_and_has_the_weights_of_an_unobserved_one(project, training):
    write_flow(project, training)
    project.type("runner flow.yaml")
    check_is_reused(project)
    if training is TRANSFORMERS:
        project.cache_model("tiny/bert", "b" * 40, {"model_type": "bert", "hidden_act": "silu"})
        assert "refs/main changed" in project.type("runner flow.yaml --dry-run").text
        next(project.folder.parent.rglob("refs/main")).write_text("a" * 40)
    project.type("runner flow.yaml observe=false reuse=false")

    observed, unobserved = trainings_in(project)
    assert (observed.warnings, unobserved.warnings) == ([], [])
    assert printed_in(observed).weights == printed_in(unobserved).weights


def test_a_step_under_torchrun_is_reused_until_its_script_is_edited(project, training):
    write_flow(project, training, "torchrun --nproc_per_node=2")
    project.type("runner flow.yaml")
    check_is_reused(project)

    (run,) = trainings_in(project)
    assert (run.warnings, printed_in(run).processes) == ([], 2)
    with (project.folder / training.script).open("a") as script:
        script.write("# edited\n")
    assert f"{training.script} changed" in project.type("runner flow.yaml --dry-run").text


@pytest.mark.parametrize("training", [LIGHTNING], ids=["lightning"], scope="function")
def test_a_resumed_training_that_loads_no_checkpoint_gets_a_warning(training, tmp_path):
    project = Project(training, tmp_path / "project")
    project.type(f"runner {training.words}", killed_at=3)
    project.type("runner resume train")

    _, resumed = project.runs()
    assert printed_in(resumed).epochs[0] == 0
    (warning,) = resumed.warnings
    assert "read none of the files of train/v0001" in warning


COMPILED = """
import os, torch
def scale(x): return x * int(os.environ.get("SCALE", "2")) + ("SHIFT" in os.environ)
print(torch.compile(scale, backend="eager", fullgraph=True)(torch.ones(1)))
"""


def test_compiled_code_may_read_a_variable_and_that_counts(tmp_path):
    project = Project(TIMM, tmp_path / "project")
    (project.folder / "scale.py").write_text(COMPILED)
    assert "tensor([2.])" in project.type("runner scale.py").text
    assert {*Trace.of(project.runs()[0]).variables} == {"SCALE", "SHIFT"}
