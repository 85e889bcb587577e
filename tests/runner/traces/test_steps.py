"""What a step is seen to read and write, and so when it runs again."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from runner import Record
from runner.observer import region
from runner.traces.trace import Trace
from tests.support.readers import READERS, write_number
from tests.support.watching import computed, record_in


@pytest.fixture
def step(typed, write):
    """Makes a pipeline of one step; calling the result gives why it would run, and then runs it."""

    def step(files, **keys):
        write({**files, "flow.yaml": json.dumps({"steps": {"a": keys or {"task": "fit.py"}}})})
        first = typed("flow.yaml")
        assert first.returncode == 0, first.stderr

        def again():
            reason = typed("flow.yaml", "--dry-run").stdout.split(":", 1)[1].strip()
            return reason if computed(typed("flow.yaml")) else None

        again.first = first
        return again

    return step


def test_every_way_to_read_counts_though_no_text_names_the_file(typed, write):
    lines = ["import glob, json, os; total = 0"]
    for number, (way, source) in enumerate(READERS.items()):
        write_number(way, f"data/{number}", 1)
        lines += [source, f"total += read(os.path.join('da' + 'ta', str({number})))"]
    lines += ["print(json.dumps({'total': total}), file=open(os.environ['RUNNER_METRICS'], 'a'))"]
    write({"fit.py": "\n".join(lines), "run.sh": "python f*.py"})
    write({"flow.yaml": "steps: {a: {command: sh run.sh}}"})
    assert record_in(typed("flow.yaml").stdout)["metrics"] == {"a.total": len(READERS)}
    for number, way in enumerate(READERS):
        write_number(way, f"data/{number}", 2)
        assert typed("flow.yaml", "--dry-run").stdout == f"a  will run: data/{number} changed\n", (
            way
        )
        write_number(way, f"data/{number}", 1)
    assert computed(typed("flow.yaml")) == []


def test_a_folder_counts_by_what_was_found_and_the_import_path_by_modules(step, write):
    fit = """
        import importlib.metadata, os
        importlib.metadata.entry_points(), os.listdir("data"), os.path.exists("extra.txt")
        os.path.getsize("sized")
        try: import optional
        except ImportError: pass
        import csv
        """
    again = step({"fit.py": fit, "data/a": "", "sized": "1"})
    write({"notes.md": "", "other.py": "", "data/a": "unread", "csv/results.txt": ""})
    assert again() is None
    for file, reason in {
        "data/b": "the folder data changed",
        "extra.txt": "extra.txt is new",
        "sized": "sized changed",
        "optional.py": "optional.py is new",
        "csv.py": "csv.py is new",
    }.items():
        write({file: "# text"})
        assert again() == reason


def test_a_library_counts_by_its_version_and_no_other_does(step, write, add_to_path, tmp_path):
    def install(name, version, module):
        info = f"site-packages/{name}-1.dist-info"
        write({f"{info}/METADATA": f"Name: {name}\nVersion: {version}"})
        write({f"{info}/RECORD": f"{module},,", f"site-packages/{module}": ""})

    install("Vision_Lib", 1, "cv/__init__.py"), install("colours", 1, "colours.py")
    install("protos", 1, "corp/protos/__init__.py"), install("cloud", 1, "corp/cloud/__init__.py")
    add_to_path(tmp_path / "site-packages")
    again = step({"fit.py": "import cv, corp.protos\nif False: import colours"})
    install("colours", 2, "colours.py"), install("cloud", 2, "corp/cloud/__init__.py")
    assert again() is None
    install("Vision_Lib", 2, "cv/__init__.py")
    assert again() == "vision-lib changed from 1 to 2"
    install("protos", 3, "corp/protos/__init__.py")
    assert again() == "protos changed from 1 to 3"


def test_a_variable_counts_by_a_hash_where_the_projects_code_reads_it(step, monkeypatch):
    fit = """
        import os, subprocess, tempfile
        os.getenv("SCALE"), "FLAG" in os.environ, os.environ.get("SLURM_JOB_ID")
        subprocess.run("true", env={**os.environ}), os.environ.copy(), tempfile.gettempdir()
        for k, v in os.environ.items(): k.startswith("APP_")
        """
    monkeypatch.setenv("SCALE", "an-unusual-value")
    again = step({"fit.py": fit})
    assert not [
        f for f in Path("outputs").rglob("*") if f.is_file() and b"unusual" in f.read_bytes()
    ]
    for name in ("SLURM_JOB_ID", "TERMINAL_ID", "TEMP"):
        monkeypatch.setenv(name, "/tmp")
    assert again() is None
    for name, counted in {"SCALE": "SCALE", "FLAG": "FLAG", "APP_DEPTH": "APP_"}.items():
        monkeypatch.setenv(name, "")
        assert again() == f"the variable {counted} changed"


def test_what_it_wrote_must_stay_but_for_logs_caches_and_temporary_files(step, write):
    fit = """
        import os, shutil, sqlite3, tempfile
        sqlite3.connect("made.db").execute("create table if not exists t (n)")
        os.makedirs("draft"); open("draft/model", "w").write("1")
        shutil.rmtree("out", ignore_errors=True); os.rename("draft", "out")
        open("out/model").read()
        open("train.log", "a").write("line"); open("job.lock", "w")
        os.makedirs(".cache", exist_ok=True); open(".cache/part", "w").write("1")
        with tempfile.TemporaryDirectory() as folder:
            open(f"{folder}/x", "w").close(); open(f"{folder}/x").read(); os.listdir(folder)
        """
    again = step({"fit.py": fit})
    write({"train.log": "more"}), os.remove("job.lock"), shutil.rmtree(".cache")  # noqa: PTH107
    assert again() is None
    write({"out/model": "2"})
    assert again() == "out/model, which it wrote, changed"
    assert again() is None


def test_a_cached_file_counts_while_it_is_there(step, write):
    again = step({"fit.py": "open('.cache/revision').read()", ".cache/revision": "1"})
    write({".cache/revision": "2"})
    assert again() == ".cache/revision changed"
    Path(".cache/revision").unlink()
    assert again() is None


@pytest.mark.parametrize(
    "change", ["echo 2 > k; cat k; echo 1 > k", "cp -p k old; echo 2 > k; cat k; cp -p old k"]
)
def test_a_file_that_changes_between_two_reads_keeps_the_run_from_reuse(step, change):
    # The change is another's, so it is made out of the observer's sight.
    script = f"cat k; sleep 0.2; RUNNER_OBSERVER=elsewhere sh -c '{change}'; cat k"
    again = step({"k": "1\n", "run.sh": script}, command="sh run.sh")
    assert "k changed after it was read, so this run won't be reused" in again.first.stderr
    assert again()


def test_a_step_that_updates_what_it_read_is_never_reused(step):
    again = step({"n": "1", "fit.py": "n = open('n').read(); open('n', 'w').write(n + '1')"})
    assert [bool(again()), Path("n").read_text()] == [True, "111"]


def test_a_link_that_the_code_follows_counts_by_where_it_leads(step, write):
    write({"a": "1", "b": "2"})
    Path("current").symlink_to("a")
    again = step({"fit.py": "import os; open(os.path.realpath('current')).read()"})
    Path("current").unlink(), Path("current").symlink_to("b")
    assert again() == "the link current changed"


def test_another_program_on_path_or_another_interpreter_runs_it_again(step, write, monkeypatch):
    write({"one/tool": "#!/bin/sh", "two/tool": "#!/bin/sh"})
    write({"python": f'#!/bin/sh\nexec {sys.executable} "$@"'})
    for program in ("one/tool", "two/tool", "python"):
        Path(program).chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("one"), prepend=":")  # noqa: PTH100
    again = step({"fit.py": "import os; os.system('tool')"})
    monkeypatch.setenv("PATH", os.path.abspath("two"), prepend=":")  # noqa: PTH100
    assert again() == "tool on PATH changed from one/tool to two/tool"
    monkeypatch.setenv("RUNNER_PYTHON", "./python")
    assert again() == "the interpreter changed"


def test_a_shared_library_of_the_project_counts(step):
    def build(number):
        source = f"int k(void) {{ return {number}; }}"
        subprocess.run(
            ["cc", "-shared", "-xc", "-", "-o", "k.so"], input=source, text=True, check=True
        )

    build(1)
    again = step({"fit.py": "import ctypes; ctypes.CDLL('./k.so').k()"})
    build(2)
    assert again() == "k.so changed"


@pytest.mark.parametrize("command", ["./static data", "env -i /bin/ls data"])
def test_what_cannot_be_observed_is_said_once_and_its_words_count(step, write, command):
    source = "int main(void) { return 0; }"
    subprocess.run(
        ["cc", "-static", "-xc", "-", "-o", "static"], input=source, text=True, check=True
    )
    again = step({"data/a": "1", "unnamed": "1"}, command=command)
    assert again.first.stderr.count("can't be observed") == 1
    write({"unnamed": "2"})
    assert again() is None
    write({"data/a": "2"})
    assert again() == "data/a changed"


def test_without_the_library_it_says_so_once_and_sees_what_python_opens(step, write, monkeypatch):
    monkeypatch.setattr(region, "_loadable", lambda: ("", f"it is missing in {os.getcwd()}"))  # noqa: PTH109
    fit = "import os, helper; open('k' + '.txt').read(); os.listdir('data'); open('out', 'w')"
    again = step({"fit.py": fit, "helper.py": "", "k.txt": "1", "data/a": ""})
    assert again.first.stderr.count("the observer is off") == 1
    write({"notes.md": ""})
    assert again() is None
    for file in ("k.txt", "helper.py", "data/b", "out"):
        write({file: "2"})
        assert file.removesuffix("/b") in again()


def test_observe_false_loads_nothing_and_still_counts_modules_and_words(step, write):
    fit = "import os, helper; assert 'observer' not in os.getenv('LD_PRELOAD', ''); open('k')"
    files = {"fit.py": fit, "helper.py": "", "k": "", "data/a": ""}
    again = step(files, task="fit.py", args=["data"], **{"runner.observe": False})
    write({"k": "unseen"})
    assert again() is None
    for file in ("helper.py", "fit.py", "data/a"):
        write({file: fit * (file == "fit.py") + "\n# edited"})
        assert again() == f"{file} changed"


def test_a_read_in_another_run_is_lineage_and_prune_spares_it(typed, write):
    for number in (1, 2):
        typed("name=train", "--", "sh", "-c", f'echo {number} > "$RUNNER_FILES/model"')
    write({"judge.py": "open('outputs/train/v000' + '1/files/model').read()"})
    score = Record.load(typed("judge.py").stdout.strip())
    assert [run["run"] for each in score.inputs.values() for run in each["runs"]] == ["train/v0001"]
    assert "train/v0001 stays: judge/v0001 came from it" in typed("prune", "-y").stderr


def test_prune_spares_runs_that_a_pattern_names_and_tags_that_became_folders(typed):
    for _ in range(3):
        typed("name=train", "--", "sh", "-c", 'echo 1 > "$RUNNER_FILES/model"')
    typed("tag", "train/v0002", "prod")
    typed("observe=false", "--", "echo", "outputs/train/v*1/files/model")
    subprocess.run(["cp", "-rL", "outputs", "copy"], check=True)
    pruned = typed("prune", "--outputs", "copy", "--json")
    assert sorted(json.loads(pruned.stdout)["spared"])[1:] == [f"train/v000{n}" for n in (1, 2, 3)]
    assert "copy/train/prod is a folder" in pruned.stderr


def test_latest_in_the_code_counts_by_the_bytes_that_it_leads_to(typed, step):
    def train(number):
        typed("name=train", "--", "sh", "-c", f'echo {number} > "$RUNNER_FILES/model"')

    train(1)
    again = step({"fit.py": "open('outputs/train/latest/files/model').read()"})
    train(1)
    assert again() is None
    train(2)
    assert again() == "outputs/train/latest/files/model changed"


def test_a_path_counts_though_it_holds_a_password_and_a_real_secret_is_not_stored(step, write):
    secret = "hf_" + "aB3" * 12
    fit = "import os, sys; open('postgres/x').read(); os.path.exists(sys.argv[-1])"
    arguments = ["--password", "postgres", "--data", "postgres/x", "--token", secret]
    again = step({"fit.py": fit, "postgres/x": "1"}, task="fit.py", args=arguments)
    assert secret not in Path("outputs/fit/v0001/.trace.jsonl").read_text()
    assert again() is None
    write({"postgres/x": "2"})
    assert again()


def test_a_copy_of_the_project_is_held_against_its_own_files(step, typed, tmp_path, monkeypatch):
    files = {"fit.py": "open('k').read()", "k": "1", "flow.yaml": "steps: {a: {task: fit.py}}"}
    for name, text in files.items():
        for copy in ("one", "two"):
            (tmp_path / copy).mkdir(exist_ok=True), (tmp_path / copy / name).write_text(text)
    runs = []
    for copy, k in [("one", "1"), ("two", "1"), ("two", "2")]:
        monkeypatch.chdir(tmp_path / copy)
        Path("k").write_text(k)
        runs.append(computed(typed("flow.yaml", f"outputs={tmp_path}/outputs")))
    assert runs == [["a"], [], ["a"]]


def test_a_damaged_trace_is_the_same_as_none(step):
    again = step({"fit.py": "open('k').read()", "k": "1"})
    (file := Path("outputs/fit/v0001/.trace.jsonl")).chmod(0o644)
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:1]))
    assert Trace.load(file) is None
    assert again() == "fit/v0001 is damaged or unfinished"


def test_odd_bytes_in_a_name_count_and_are_shown(step, typed):
    name = os.fsdecode(b"data/\xff\x1b")
    Path("data").mkdir(), Path(name).write_text("1")
    again = step({"run.sh": "cat data/*"}, command="sh run.sh")
    assert "\\udcff\\x1b" in typed("show", "run/latest").stdout
    assert again() is None
    Path(name).write_text("2")
    assert again()


def test_a_plugins_step_counts_what_its_module_read_when_it_was_imported(
    cli, write, add_to_path, tmp_path
):
    write(
        {
            "code/p-1.dist-info/METADATA": "Name: p\nVersion: 1",
            "code/p-1.dist-info/entry_points.txt": "[runner]\np = plug",
            "code/plug.py": """
                from runner import Config, Task, hookimpl
                K = int(open("k").read())
                def unit(n, folder): return int(open("table").read())
                def main(settings, run): return K + sum(d.value for d in run.map(unit, [1]))
                @hookimpl
                def runner_tasks(): return [Task("t", main, Config)]
                """,
            "flow.yaml": "steps: {t: {task: t}}",
        }
    )
    add_to_path(tmp_path / "code")
    results = []
    for k, table in [(1, 10), (1, 10), (2, 10), (2, 20)]:
        write({"k": str(k), "table": str(table), "notes.md": str(len(results))})
        done = cli("flow.yaml")
        results.append((record_in(done.stdout)["metrics"]["t.result"], computed(done)))
    assert results == [(11, ["t"]), (11, []), (12, ["t"]), (22, ["t"])]


def test_a_step_counts_what_its_reused_units_had_read(typed, write):
    fit = """
        import runner
        def unit(n, folder): return int(open("k").read())
        def main(run: runner.Run, x: int): return sum(done.value for done in run.map(unit, [1]))
        """
    write({"fit.py": fit, "k": "1", "flow.yaml": "steps: {a: {task: 'fit.py:main', x: 0}}"})
    typed("flow.yaml"), typed("flow.yaml", "a.x=1")
    assert Record.load("outputs/fit_main/v0002").units["reused"] == 1
    assert computed(typed("flow.yaml", "a.x=1")) == []
    write({"k": "2"})
    assert record_in(typed("flow.yaml", "a.x=1").stdout)["metrics"] == {"a.result": 2}


@pytest.mark.parametrize(("load", "is_warned"), [("", True), ("open(file).read()", False)])
def test_resumed_code_that_reads_none_of_its_files_gets_a_warning(typed, write, load, is_warned):
    fit = f"""
        import os, sys
        if os.path.exists(file := os.environ["RUNNER_FILES"] + "/last.ckpt"):
            {load or "pass"}
        open(file, "w").write("weights")
        """
    write({"fit.py": fit})
    typed("fit.py")
    resumed = typed("resume", "fit/v0001")
    warnings = Record.load(resumed.stdout.strip()).warnings
    assert ["read none of the files of fit/v0001" in each for each in warnings] == [
        True
    ] * is_warned


def test_a_file_that_is_only_looked_up_counts_by_content_as_its_time_may_decide(step, write):
    script = "if [ source -nt copy ]; then cp source copy; fi"
    again = step({"run.sh": script, "source": "1", "copy": "1"}, command="bash run.sh")
    Path("copy").touch()
    assert again() is None
    write({"source": "2"}), os.utime("copy", (0, 0))
    assert (again(), Path("copy").read_text()) == ("source changed", "2")


def test_asking_git_for_the_projects_state_counts_none_of_its_files(step, write):
    write({"notes.md": "1"})
    subprocess.run("git init -q && git add notes.md", shell=True, check=True)
    script = "git status; git -C . -c color.ui=never diff; git hash-object k"
    again = step({"run.sh": script, "notes.md": "22", "k": "1"}, command="sh run.sh")
    assert "warning" not in again.first.stderr
    write({"notes.md": "333", "new.md": ""})
    assert again() is None
    write({"k": "2"})
    assert again() == "k changed"


def test_data_beside_a_cache_counts_and_a_renewed_login_does_not(
    step, write, tmp_path, monkeypatch
):
    for name in ("HOME", "HF_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "scratch"))
    logins = [f"scratch/{name}" for name in (".netrc", ".aws/credentials", "hub/token")]
    fit = f"""
        import os
        os.listdir("scratch/data"), os.listdir("scratch/hub")
        for login in {logins}: open(login).read()
        """
    again = step({"fit.py": fit, "scratch/data/a": "", **dict.fromkeys(logins, "1")})
    write({"scratch/hub/model": "", **dict.fromkeys(logins, "2")})
    assert again() is None
    write({"scratch/data/b": ""})
    assert again() == "the folder scratch/data changed"
