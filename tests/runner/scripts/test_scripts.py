"""A plain script runs as `python train.py ...` would."""

import json
from pathlib import Path

import pytest

import runner
from tests.support.watching import all_text, computed, record_in

ARGV = """
    import json, os, sys
    from runner import log_metrics
    if {"-h", "--help"} & {*sys.argv}:
        sys.exit(print("usage:", os.environ["RUNNER_FILES"] != "", *sys.argv[1:]))
    json.dump(sys.argv[1:], open(os.environ["RUNNER_FILES"] + "/argv", "w"))
    log_metrics({"length": len("".join(sys.argv[1:]))})
"""


@pytest.fixture(autouse=True)
def project(write):
    write({"train.py": ARGV})


def argv(run):
    return json.loads(Path(str(run).strip(), "files/argv").read_text())


def test_every_word_after_the_script_is_its_own_as_typed(typed):
    words = ["a=b", "seed=9", "name=x", "-m", "--cfg", "1,2", r"a\,b", "${x}", "{lr}", "", "x y"]
    words += ["--config-name=c", "other.py", "task=score", "hydra.mode=MULTIRUN", "~a", "--", "-r"]
    done = typed("seed=3", "name=mine", "train.py", *words, "{seed}", "--on={device}")
    assert done.stdout == f"{Path.cwd()}/outputs/mine/v0001\n", done.stderr
    assert argv(done.stdout) == [*words, "3", "--on=cpu"]
    assert argv(typed("rerun", "mine/v0001").stdout) == argv(done.stdout)


def test_files_is_a_path_that_still_leads_to_the_files_after_the_run(typed):
    run = Path(typed("train.py", "--out={files}/argv").stdout.strip())
    assert Path(argv(run)[0].removeprefix("--out=")).samefile(run / "files/argv")


@pytest.mark.parametrize("path", ["{files}_best.pt", "{files}/../best.pt"])
def test_a_file_saved_beside_files_is_named(typed, write, path):
    write({"save.py": "import sys; open(sys.argv[1], 'w').write('weights')", ".work/a": ""})
    (warning,) = record_in(typed("save.py", path).stdout)["warnings"]
    assert Path(warning.partition(" lies beside files/")[0]).read_text() == "weights"
    for inside in ("{files}/best.pt", ".work/best.pt"):
        assert record_in(typed("save.py", inside).stdout)["warnings"] == []


def test_for_another_parser_the_settings_are_the_flags_typed(typed):
    done = typed("train.py", "--batch-size", "32", "--amp", "--lr=0.1", "depth=3", "--seed", "5")
    record = record_in(done.stdout)
    expected = {"batch_size": 32, "amp": True, "lr": 0.1, "depth": 3, "seed": 5}
    assert {name: record["settings"][name] for name in record["changed"]} == expected
    again = typed("rerun", "train/v0001", "batch_size=8", "depth=4", "runner.seed=2", "seed=6")
    assert argv(again.stdout) == [
        "--batch-size",
        "8",
        "--amp",
        "--lr=0.1",
        "depth=4",
        "--seed",
        "6",
    ]
    assert record_in(again.stdout)["settings"]["runner.seed"] == 2
    switched = typed("rerun", "train/v0001", "amp=false", "epochs=2")
    assert argv(switched.stdout)[2:] == ["--lr=0.1", "depth=3", "--seed", "5", "--epochs", "2"]


@pytest.mark.parametrize("words", [["--help"], ["fit", "--help", "a=b"], ["-h"]])
def test_help_is_the_scripts_and_makes_no_run(typed, words):
    done = typed("train.py", *words)
    assert (done.returncode, done.stdout.split()) == (0, ["usage:", "True", *words]), done.stderr
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["lr=0.1", "train.py"], "the script's flags go after it, as in train.py --lr"),
        (["sed=1", "train.py"], "did you mean seed?"),
        (["+lr=0.1", "train.py"], "the script's flags go after it"),
        (["seed=1,2", "train.py"], "add -m"),
        (["--lr", "0.1", "train.py"], "--lr isn't supported"),
    ],
)
def test_only_runners_keys_stand_before_it(typed, words, message):
    done = typed(*words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_with_m_a_value_sweeps_in_hydras_grammar(typed):
    fixed = ["--names", r"a\,b", "--json", '{"a":1,"b":2}', "--id", "007"]
    swept = ["--lr", r"1e-3,0.10,x\,y", "--batch-size=range(9,11)"]
    done = typed("-m", "objective=min:length", "train.py", *swept, *fixed)
    *runs, sweep = done.stdout.split()
    assert list(map(argv, runs)) == [
        ["--lr", lr, f"--batch-size={size}", "--names", "a,b", *fixed[2:]]
        for lr in ("1e-3", "0.10", "x,y")
        for size in (9, 10)
    ]
    assert json.loads(Path(sweep, "sweep.json").read_text())["keys"] == ["lr", "batch_size"]
    assert "Best: lr=x,y batch_size=9" in done.stderr
    assert argv(typed("rerun", runs[-1]).stdout) == argv(runs[-1])


def test_a_swept_value_arrives_as_it_was_written(typed):
    runs = typed("-m", "train.py", "--amp", "true,null", "--set", "lr=1,2").stdout.split()[:-1]
    expected = [["--amp", amp, "--set", f"lr={n}"] for amp in ("true", "null") for n in (1, 2)]
    assert list(map(argv, runs)) == expected


def test_a_secret_among_a_steps_args_or_a_sweeps_words_reaches_no_file(typed, write, tmp_path):
    write(
        {"idle.py": "", "flow.yaml": "steps: {a: {task: idle.py, args: [--api-key, hunter2one]}}"}
    )
    assert typed("flow.yaml").returncode == 0
    assert typed("-m", "idle.py", "--api-key", "hunter2two", "--n", "1,2").returncode == 0
    assert "hunter2" not in all_text(tmp_path / "outputs")


def test_jobs_sweep_runners_keys_and_the_scripts_of_the_same_name(cli):
    done = cli("-m", "jobs=2", "seed=1,2", "train.py", "{seed}", "--seed", "3,4", "--jobs", "7")
    assert done.returncode == 0, done.stderr
    expected = [[ours, "--seed", its, "--jobs", "7"] for ours in "12" for its in "34"]
    assert list(map(argv, done.stdout.split()[:-1])) == expected


def test_a_pipeline_gives_a_script_its_args(typed, write):
    flow = """
        lr: 0.1
        steps:
          first: {task: train.py, args: [--lr, "${lr}", a=b, 3]}
          second: {task: train.py, args: "--start ${step:first}/files/argv 'x y'", name: next}
    """
    write({"flow.yaml": flow})
    done = typed("flow.yaml")
    assert computed(done) == ["first", "second"]
    first, second = (Path(done.stdout.strip(), "steps", name) for name in ("first", "second"))
    assert argv(first) == ["--lr", "0.1", "a=b", "3"]
    assert argv(second) == ["--start", f"{first.resolve()}/files/argv", "x y"]
    assert computed(typed("flow.yaml")) == []
    assert computed(typed("flow.yaml", "lr=0.2")) == ["first", "second"]
    changed = typed("flow.yaml", "first.args=[one,two]", "until=first")
    assert argv(f"{changed.stdout.strip()}/steps/first") == ["one", "two"]


def test_a_path_in_a_run_is_lineage_and_pinned_for_a_rerun(typed):
    runner.run("train.py")
    done = typed("train.py", "--start", "outputs/train/latest/files/argv")
    assert argv(done.stdout) == ["--start", "outputs/train/latest/files/argv"]
    assert argv(typed("rerun", "train/latest").stdout)[1] == "outputs/train/v0001/files/argv"
    assert record_in(done.stdout)["inputs"]["start"]["runs"][0]["run"] == "train/v0001"
