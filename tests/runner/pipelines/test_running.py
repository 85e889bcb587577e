import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.gpus import simulate_gpus
from tests.support.watching import alive, all_text, computed, record_in, wait_until

PROJECT = {
    "flow.yaml": """
        mark: "!"
        steps:
          loud: {task: shout, data.in: texts, suffix: "${mark}"}
          train:
            task: train.py
            data: ${step:loud}/loud
          score:
            task: score.py:evaluate
            model: ${step:train}/files/model
          copy:
            command: python copy_it.py {model} {files}
            model: ${step:train}/files/model
            deps: [labels.csv]
        """,
    "train.py": """
        import os, pathlib, hydra
        from maths import factor
        open("imports", "a").write("x")
        @hydra.main(config_path="conf", config_name="config", version_base="1.3")
        def main(cfg):
            text = "".join(file.read_text() for file in sorted(pathlib.Path(cfg.data).iterdir()))
            pathlib.Path(os.environ["RUNNER_FILES"], "model").write_text(text * cfg.times * factor)
            return {"size": len(text)}
        main()
        """,
    "conf/config.yaml": """
        defaults: [_self_, {optional local: mine}]
        data: ???
        times: 1
        note: ${oc.env:NOTE,none}
        root: ${hydra:runtime.cwd}
        """,
    "maths.py": "factor = 1",
    "score.py": "def evaluate(model): return len(open(model).read())",
    "copy_it.py": "import shutil, sys, copy_help\nshutil.copy(*sys.argv[1:])",
    "copy_help.py": "",
    "labels.csv": "a",
}


def test_only_what_changed_runs_again_and_dry_run_says_why(typed, write, texts, monkeypatch):
    write(PROJECT)
    first = typed("flow.yaml")
    assert computed(first) == ["loud", "train", "score", "copy"]
    run = Path(first.stdout.strip())
    assert record_in(run)["metrics"] == {"loud.characters": 9, "train.size": 12, "score.result": 12}
    assert (run / "steps/copy/files/model").read_text() == "ONE!TWO!TEN!"

    imports = Path("imports").read_text()
    for file in [*PROJECT, "texts/1.txt"]:
        os.utime(file)
    monkeypatch.chdir("conf")
    assert computed(typed("../flow.yaml", "outputs=../outputs")) == []
    monkeypatch.chdir("..")
    assert Path("imports").read_text() == imports

    def why(*arguments):
        lines = typed("flow.yaml", "--dry-run", *arguments).stdout.splitlines()
        return next(" ".join(line.split()) for line in lines if "will run" in line)

    assert why("train.times=2") == "train will run: times changed from 1 to 2"
    assert why("score.reuse=false") == "score will run: reuse=false"
    with monkeypatch.context() as patch:
        patch.setenv("NOTE", "new")
        assert why() == "train will run: note changed from none to new"
    for file, reason in {
        "copy_help.py": "copy will run: copy_help.py changed",
        "labels.csv": "copy will run: labels.csv changed",
        "score.py": "score will run: score.py changed",
        "conf/local/mine.yaml": "train will run: conf/local/mine.yaml is new",
    }.items():
        write({file: f"# @package _global_\n{PROJECT.get(file, '')}"})
        assert why() == reason
    # The model has the same bytes as before, but these steps' own files have changed.
    assert computed(typed("flow.yaml")) == ["train", "score", "copy"]
    write({"maths.py": "factor = 1 + 0"})
    assert computed(typed("flow.yaml")) == ["train"]
    assert computed(typed("flow.yaml", "mark=?", "until=train")) == ["loud", "train"]


def test_a_damaged_run_is_not_reused(typed, write):
    write({"flow.yaml": "steps: {a: {command: 'sh -c \"echo 1 > {files}/a\"'}}"})
    typed("flow.yaml")
    Path("outputs/sh/v0001/files/a").unlink()
    assert computed(typed("flow.yaml")) == ["a"]


def test_code_that_is_edited_while_it_runs_is_not_trusted(typed, write):
    write({"flow.yaml": "steps: {a: {command: sh a.sh}}", "a.sh": "echo true > a.sh"})
    assert [computed(typed("flow.yaml")) for _ in range(3)] == [["a"], ["a"], []]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("{task: shuot}", "flow.yaml: step last: there is no task 'shuot'; did you mean shout?"),
        ("{task: shout, data.in: nowhere, suffix: '${step:a}'}", "nowhere doesn't exist"),
        ("{task: shout, data.in: '${step:a}', sufix: a}", "did you mean suffix?"),
        ("{command: 'true', deps: nowhere}", "step last: deps:"),
        ("{task: flow.yaml}", "can't be a pipeline"),
    ],
)
def test_a_fault_in_the_last_step_stops_the_first(typed, write, last, words):
    write({"flow.yaml": f"steps:\n  a: {{command: touch ran}}\n  last: {last}"})
    done = typed("flow.yaml")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not (Path("ran").exists() or Path("outputs").exists())


BRANCHES = """
    steps:
      bad: {command: test -e ./mended}
      after: {command: "true", deps: "${step:bad}"}
      other: {command: echo other}
    """


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failed_step_skips_those_that_need_it_and_the_command_carries_on(typed, write, jobs):
    write({"flow.yaml": BRANCHES})
    done = typed("flow.yaml", f"jobs={jobs}")
    statuses = {name: step["status"] for name, step in record_in(done.stdout)["steps"].items()}
    assert (done.returncode, statuses) == (
        1,
        {"bad": "failed", "after": "skipped", "other": "succeeded"},
    )
    write({"mended": ""})
    assert computed(typed("rerun", "flow/v0001")) == ["bad", "after"]
    assert typed("verify", "flow/latest").returncode == 0


def test_a_task_that_measures_a_live_system_is_never_reused(typed, write, add_to_path, tmp_path):
    plugin = """
        from runner import Config, Task, hookimpl
        def main(settings, run): pass
        @hookimpl
        def runner_tasks(): return [Task("probe", main, Config, live=True)]
        """
    write({"code/live.py": plugin, "code/live-1.dist-info/METADATA": "Name: live\nVersion: 1"})
    write({"code/live-1.dist-info/entry_points.txt": "[runner]\nlive = live"})
    add_to_path(tmp_path / "code")
    write({"flow.yaml": "steps: {a: {task: probe}}"})
    assert [computed(typed("flow.yaml")) for _ in range(2)] == [["a"], ["a"]]


def test_a_step_runs_again_with_another_number_of_gpus(typed, write, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a", "GPU-b")
    write({"flow.yaml": "steps: {a: {command: 'sh a.sh {files}'}}"})
    write({"a.sh": 'printf "$CUDA_VISIBLE_DEVICES" > $1/seen'})

    def seen(gpus):
        done = typed("flow.yaml", f"a.gpus={gpus}")
        return computed(done), Path(done.stdout.strip(), "steps/a/files/seen").read_text()

    assert [seen(gpus) for gpus in (0, 1, 0.5, 2, 0)] == [
        (["a"], ""),
        (["a"], "0"),
        ([], "0"),
        (["a"], "0,1"),
        ([], ""),
    ]


def test_a_plugins_step_gets_a_process_to_itself(typed, write, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a")
    steps = (
        "a: {task: score, gpus: 1}, b: {task: score, gpus: 1, seed: 1}, c: {task: score, seed: 2}"
    )
    write({"flow.yaml": f"steps: {{{steps}}}"})
    run = Path(typed("flow.yaml").stdout.strip())
    a, b, c = (record_in(run / "steps" / name)["pid"] for name in "abc")
    assert len({a, b, c, record_in(run)["pid"]}) == 4


SHARED = """
    n: 1
    steps:
      slow: {command: "sh -c 'echo x >> count; sleep 1'"}
      last: {command: "echo {n}", n: "${n}", deps: "${step:slow}"}
    """


@pytest.mark.parametrize(
    "how", ["jobs=2", "hydra/launcher=joblib", "hydra/launcher=submitit_local"]
)
def test_jobs_that_need_the_same_step_wait_for_one(cli, write, tmp_path, how):
    write({"flow.yaml": SHARED})
    done = cli("-m", "flow.yaml", "n=1,2", how)
    *runs, sweep = done.stdout.split()
    assert (done.returncode, (tmp_path / "count").read_text()) == (0, "x\n"), done.stderr
    assert len({record_in(run)["steps"]["last"]["run"] for run in runs}) == 2
    assert json.loads(Path(sweep, "sweep.json").read_text())["keys"] == ["n"]


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGKILL, 1), (signal.SIGINT, 2)])
def test_a_stopped_pipeline_carries_on_from_its_finished_steps(cli, write, tmp_path, number, jobs):
    write(
        {
            "flow.yaml": "steps: {a: {command: 'true'}, b: {command: sh b.sh, deps: '${step:a}'}}",
            "b.sh": "cd $RUNNER_FILES; test -e half && exit; touch half; sleep 100",
        }
    )
    process = cli.start("flow.yaml", f"jobs={jobs}", stderr=subprocess.DEVNULL)
    wait_until((tmp_path / "outputs/b/v0001/files/half").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    process.wait()
    wait_until(lambda: not alive(family), 10)
    assert computed(cli("resume", "flow/v0001")) == ["b"]
    assert record_in(tmp_path / "outputs/b/v0002")["resumed_from"] == "b/v0001"
    assert computed(cli("flow.yaml")) == []


def test_a_step_starts_only_once_it_has_a_trace_and_a_log(typed, write):
    write({f"data/{number}": "" for number in range(3000)})
    look = "cd ${RUNNER_FILES%/files} && test -e .trace.jsonl && test -e run.log"
    write({"flow.yaml": "steps: {b: {command: sh b.sh, deps: data}}", "b.sh": look})
    assert typed("flow.yaml").returncode == 0


def test_a_step_resumed_without_a_trace_is_not_reused(typed, write, tmp_path):
    script = "cd $RUNNER_FILES; test -e half && exit; touch half; false"
    write({"flow.yaml": "steps: {b: {command: sh b.sh}}", "b.sh": script})
    assert typed("flow.yaml").returncode == 1
    (tmp_path / "outputs/b/v0001/.trace.jsonl").unlink()
    resumed = typed("resume", "flow/v0001")
    assert resumed.returncode == 0 and "may have changed since b/v0001" in resumed.stderr
    assert "b/v0003 failed" in typed("flow.yaml").stderr


def test_files_count_wherever_a_command_names_them(typed, write):
    write(
        {
            "flow.yaml": """
                n: 1
                steps:
                  a: {command: "sh -c 'echo {n} > {files}/model.txt'", n: "${n}"}
                  inside: {command: "sh -c 'cat ${step:a}/files/model.txt'"}
                  prefix: {command: "echo ${step:a}/files/model"}
                  listed: {command: "true --in=a.txt,b.txt"}
                  module: {command: python -m pkg.fit}
                """,
            "a.txt": "",
            "pkg/fit.py": "import pkg.layers\ntry: import local\nexcept ImportError: pass",
            "pkg/layers.py": "",
        }
    )
    typed("flow.yaml")
    write({"a.txt": "1", "pkg/layers.py": "#"})
    assert {*computed(typed("flow.yaml", "n=2"))} == {"a", "inside", "prefix", "listed", "module"}
    write({"local.py": ""})
    assert computed(typed("flow.yaml", "n=2")) == ["module"]


def test_a_variable_in_a_defaults_list_counts(typed, write, monkeypatch):
    write(
        {
            "flow.yaml": "steps: {a: {task: app.py}}",
            "app.py": "import hydra\nhydra.main('.', 'config', None)(lambda cfg: cfg.size.n)()",
            "config.yaml": "defaults: [{size: '${oc.env:SIZE}'}]",
            "size/small.yaml": "n: 1",
            "size/big.yaml": "n: 2",
        }
    )
    for size, expected in [("small", 1), ("big", 2)]:
        monkeypatch.setenv("SIZE", size)
        assert record_in(typed("flow.yaml").stdout)["metrics"] == {"a.result": expected}


def test_what_a_step_made_outside_its_run_must_still_be_there(typed, write):
    write({"flow.yaml": "steps: {a: {command: touch made}}"})
    assert [computed(typed("flow.yaml")) for _ in range(2)] == [["a"], []]
    Path("made").unlink()
    assert computed(typed("flow.yaml")) == ["a"]


def test_a_step_resumed_with_other_settings_does_not_pass_for_a_new_one(typed, write):
    write({"flow.yaml": "steps: {a: {command: 'test {n} = 2', n: 1}}"})
    typed("flow.yaml")
    assert "won't be reused" in typed("resume", "flow", "a.n=2").stderr
    assert computed(typed("flow.yaml", "a.n=2")) == ["a"]


def test_credentials_in_a_steps_command_reach_no_file(typed, write, tmp_path):
    write({"flow.yaml": "steps: {a: {command: 'true --api-key hunter2one --token={t}', t: x}}"})
    shown = typed("flow.yaml", "a.t=hunter2two", "--cfg", "job").stdout
    done = typed("-m", "flow.yaml", "a.t=hunter2two,hunter2three")
    assert done.returncode == 0
    assert "hunter2" not in shown + done.stderr + all_text(tmp_path / "outputs")
