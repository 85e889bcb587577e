"""The code that runs keep: `code/`, one code for a sweep, `reproduce`, `why` and `compare`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from runner import Record
from tests.support.watching import record_in

APP = """
    import os, pathlib, hydra, helper
    @hydra.main(config_path="conf", config_name="config", version_base="1.3")
    def main(cfg):
        data = int(pathlib.Path(__file__).resolve().with_name("data.txt").read_text())
        if os.path.exists("edit.sh"): os.system("RUNNER_OBSERVER=elsewhere sh edit.sh; rm edit.sh")
        pathlib.Path(os.environ["RUNNER_FILES"], "model").write_text(str(cfg.x))
        pathlib.Path(__file__).with_name(f"beside-{cfg.x}").write_text(os.getcwd())
        return {"loss": cfg.x * cfg.model.width * helper.K + data + 0}
    main()
    """
PROJECT = {
    "train.py": APP,
    "helper.py": "K = 1",
    "data.txt": "100",
    "conf/config.yaml": "defaults: [{model: a}, _self_]\nx: 1",
    "conf/model/a.yaml": "width: 1",
    "conf/model/b.yaml": "width: 2",
}


def kept(run):
    return sorted(str(f.relative_to(f"{run}/code")) for f in Path(run, "code").rglob("*.*"))


def losses(sweep):
    jobs = json.loads(Path(sweep.stdout.split()[-1], "sweep.json").read_text())["jobs"]
    return [job["metrics"].get("loss") for job in jobs]


def test_a_run_keeps_the_sources_that_it_read_linked_and_prune_frees_them(typed, write):
    write({**PROJECT, "unread.py": ""})
    one, two = (typed("train.py").stdout.strip() for _ in range(2))
    assert kept(one) == ["conf/config.yaml", "conf/model/a.yaml", "helper.py", "train.py"]
    assert Path(one, "code/train.py").samefile(Path(two, "code/train.py"))
    assert typed("verify", one).returncode == 0
    write({"helper.py": "K = 2"})
    typed("train.py"), typed("prune", "-y")
    assert b"K = 1" not in [file.read_bytes() for file in Path("outputs/.code").iterdir()]


def test_no_hidden_ignored_large_or_secret_file_is_kept(typed, write):
    files = {".env.yaml": "", "local.yaml": "", "big.json": "1" * (1 << 20 | 1), "plain.yaml": ""}
    files["keys.yaml"] = "api_key: sk-" + "aB3" * 12
    write(
        {**files, ".gitignore": "local.yaml", "fit.py": f"for n in {list(files)}: open(n).read()"}
    )
    subprocess.run(["git", "init", "-q"], check=True)
    assert kept(typed("fit.py").stdout.strip()) == ["fit.py", "plain.yaml"]


def test_a_script_is_kept_as_it_ran_and_its_own_folder_named_code_stays_its_own(typed, write):
    script = 'mkdir "${RUNNER_FILES%/*}/code"; echo "# edited" >> run.sh\n'
    write({"run.sh": script})
    run = Record.load(typed("--", "sh", "run.sh").stdout.strip())
    assert (run.status, (run.path / "runner.code/run.sh").read_text()) == ("succeeded", script)


@pytest.mark.parametrize(
    "edit",
    [
        "sed -i 's/+ 0}/- 50}/' train.py",
        "echo 'K = -1' > helper.py",
        "echo 'width: -1' > conf/model/a.yaml",
        "rm -r train.py helper.py conf",
    ],
)
def test_an_edit_in_mid_sweep_reaches_no_job(typed, write, tmp_path, edit):
    write({**PROJECT, "edit.sh": f"sleep 0.1; {edit}"})
    sweep = typed("-m", "train.py", "x=1,2", "objective=min:loss")
    assert losses(sweep) == [101, 102]
    assert "Best: x=1" in sweep.stderr
    assert Path("beside-2").read_text() == str(tmp_path)
    assert Path("outputs/train/v0002/code/helper.py").read_text() == "K = 1"
    assert not list(Path("outputs/.code").glob("tree-*"))


LOG = "print('{\"loss\": %d}' % loss, file=open(os.environ['RUNNER_METRICS'], 'a'))"


def test_python_that_a_shell_script_starts_comes_from_the_snapshot_too(typed, write):
    write({"fit.py": f"import os, sys\nloss = int(sys.argv[1]) + 0\n{LOG}"})
    write({"run.sh": "python fit.py $1; sleep 0.1; sed -i 's/+ 0/- 50/' fit.py"})
    assert losses(typed("-m", "x=1,2", "--", "sh", "run.sh", "{x}")) == [1, 2]


def test_a_job_that_read_other_code_all_the_same_is_marked_and_cannot_win(typed, write):
    edit = "os.system('sleep 0.1; RUNNER_OBSERVER=elsewhere sh -c \"echo 50 > k.yaml\"')"
    fit = f"import os, sys\nloss = int(sys.argv[2]) - int(open('k.yaml').read())\n{edit}\n{LOG}"
    write({"fit.py": fit, "k.yaml": "0"})
    sweep = typed("-m", "objective=min:loss", "fit.py", "--x", "1,2")
    assert losses(sweep) == [1, -48]
    assert "Best: x=1" in sweep.stderr
    assert "(read another k.yaml)" in sweep.stderr


def test_results_that_jobs_share_are_not_taken_for_code(typed, write):
    fit = f"""
import json, os, sys
loss, results = -int(sys.argv[2]), json.load(open(sys.argv[4]))
json.dump([*results, loss], open(sys.argv[4], "w"))
{LOG}"""
    write({"fit.py": fit, "results.json": "[]"})
    sweep = typed("-m", "objective=min:loss", "fit.py", "--x", "1,2,3", "--to", "results.json")
    assert ("Best: x=3" in sweep.stderr, Path("results.json").read_text()) == (True, "[-1, -2, -3]")


def test_a_resumed_sweep_has_its_own_code_and_config(typed, write):
    write(
        {
            **PROJECT,
            "train.py": APP.replace("data = ", "assert cfg.x < 2 or os.getenv('ON'); data = "),
        }
    )
    assert losses(typed("-m", "train.py", "x=1,2")) == [101, None]
    write({"conf/config.yaml": "broken: [", "helper.py": "K = -1"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ON", "1")
        assert losses(typed("resume", "sweeps/v0001")) == [101, 102]


def test_a_resumed_sweep_rules_out_a_job_that_read_an_ignored_config_anew(typed, write):
    app = APP.replace("data = ", "assert cfg.x < 2 or os.getenv('ON'); data = ")
    write({**PROJECT, "train.py": app, ".gitignore": "a.yaml"})
    subprocess.run(["git", "init", "-q"], check=True)
    typed("-m", "train.py", "x=1,2", "objective=max:loss")
    write({"conf/model/a.yaml": "width: 50"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ON", "1")
        said = typed("resume", "sweeps/v0001").stderr
    assert "Ruled out for having read edited code: 1 of 2" in said


def test_a_swept_pipeline_has_one_code_for_its_steps(typed, write):
    write({**PROJECT, "edit.sh": "sleep 0.1; echo 'K = -1' > helper.py"})
    write({"flow.yaml": "steps: {a: {task: train.py}}"})
    sweep = typed("-m", "flow.yaml", "a.x=1,2", "objective=min:a.loss")
    assert "Best: a.x=1, with a.loss 101" in sweep.stderr
    assert record_in(typed("flow.yaml", "a.x=2").stdout)["metrics"] == {"a.loss": 98}


def test_reproduce_runs_the_kept_code_and_says_what_differs(typed, write, tmp_path):
    write(PROJECT)
    typed("train.py", "model=b", "x=3")
    shutil.rmtree("conf"), write({"helper.py": "K = 9"}), Path("train.py").unlink()
    same = typed("reproduce", "train/v0001")
    again = Record.load(same.stdout.strip())
    assert (same.returncode, again.metrics, again.program["cwd"]) == (
        0,
        {"loss": 106},
        str(tmp_path),
    )
    assert "Metrics that came out the same: loss" in same.stderr
    assert "Files that came out the same: files/model" in same.stderr
    assert "environment.txt" in same.stderr
    assert "warning" not in same.stderr
    assert Path("helper.py").read_text() == "K = 9"

    write({"data.txt": "101"})
    other = typed("reproduce", "train/v0002")
    assert other.returncode == 1
    assert other.stderr.index("data.txt changed") < other.stderr.index("succeeded")
    assert "The metric loss differs: 106 in train/v0002, and 107 now" in other.stderr
    assert typed("reproduce", "train/v0001", "--rtol", "0.01").returncode == 0


def test_reproduce_names_a_library_and_takes_a_pipeline_of_shell_scripts(
    typed, write, add_to_path, tmp_path
):
    def install(version):
        write({"site-packages/lib-1.dist-info/METADATA": f"Name: lib\nVersion: {version}"})
        write({"site-packages/lib-1.dist-info/RECORD": "lib.py,,", "site-packages/lib.py": ""})

    install(1), add_to_path(tmp_path / "site-packages")
    write({"flow.yaml": "steps: {a: {command: sh run.sh}}", "run.sh": "python fit.py"})
    write({"fit.py": f"import os, lib\nloss = int(open('k.yaml').read())\n{LOG}", "k.yaml": "4"})
    typed("flow.yaml")
    install(2), write(dict.fromkeys(["flow.yaml", "run.sh", "fit.py", "k.yaml"], "broken ("))
    again = typed("reproduce", "flow/v0001")
    assert (again.returncode, record_in(again.stdout)["metrics"]) == (0, {"a.loss": 4})
    assert "lib changed from 1 to 2" in again.stderr


def test_why_names_the_writer_of_a_copied_file_and_its_readers(typed, write):
    write(
        {"fit.py": "open('final.pt', 'wb').write(open('k').read().encode() * 17_000_000)", "k": "1"}
    )
    typed("fit.py", "--lr", "3"), typed("--", "cksum", "final.pt")
    typed("name=small", "--", "sh", "-c", 'echo a > "$RUNNER_FILES/x"')
    shutil.copyfile("final.pt", "renamed.pt"), shutil.copyfile("outputs/small/latest/files/x", "y")
    os.remove("final.pt")  # noqa: PTH107
    found = json.loads(typed("why", "renamed.pt", "--json").stdout)
    assert [[use["run"] for use in found[k]] for k in ("written_by", "read_by")] == [
        ["fit/v0001"],
        ["cksum/v0001"],
    ]
    shown = typed("why", "renamed.pt").stdout
    assert all(text in shown for text in ("runner fit.py --lr 3", "v0001/code", "fit.py, k"))
    assert "small/v0001" in typed("why", "y").stdout
    assert [typed("why", name).returncode for name in ("k", "missing", ".")] == [1, 2, 2]


def test_show_compare_and_rerun_tell_of_the_files_that_were_read(typed, write):
    write({"fit.py": "K = 1\nopen('data/k').read(); open('out', 'w')\n", "data/k": "1"})
    typed("fit.py")
    shown = json.loads(typed("show", "fit/v0001", "--json").stdout)
    assert [(each["folder"], each["names"]) for each in shown["read"]] == [
        ("", ["fit.py"]),
        ("data/", ["k"]),
    ]
    assert shown["written"][0]["names"] == ["out"]
    write({"fit.py": Path("fit.py").read_text().replace("K = 1", "K = 2"), "data/k": "22"})
    assert "data/k changed" in typed("rerun", "fit/v0001").stderr
    assert "data/k (read)" in typed("compare", "fit/v0001", "fit/v0002").stdout
    patch = typed("compare", "fit/v0001", "fit/v0002", "--diff").stdout
    subprocess.run(["patch", "-R", "-p1"], input=patch, text=True, check=True)
    assert Path("fit.py").read_text().startswith("K = 1\n")


def test_reproduce_runs_unchanged_code_in_the_project_itself(typed, write):
    write({"run.sh": 'find data -type f > "$RUNNER_FILES/found"', "data/a": ""})
    typed("--", "sh", "run.sh")
    assert "came out the same: files/found" in typed("reproduce", "run/v0001").stderr


def test_what_kept_code_does_to_files_reaches_the_project_but_spares_newer_work(typed, write):
    script = """
        touch run.sh
        mv model model.old; cat data > model; ln -sfn "$PWD/model" best
        """
    write({"run.sh": script, "model": "0", "data": "1"})
    typed("--", "sh", "run.sh")
    write({"run.sh": "# newer", "data": "2"})
    Path("best").unlink(), Path("best").symlink_to("data")
    typed("reproduce", "run/v0001")
    found = [Path(name).read_text() for name in ("run.sh", "model", "model.old")]
    assert found == ["# newer", "2", "1"]
    assert Path("best").readlink() == Path("model").absolute()


def test_a_kept_file_that_the_code_edits_does_not_replace_a_newer_one(typed, write):
    write({"run.sh": "cat k.yaml; [ -e again ] && echo more >> k.yaml; true", "k.yaml": "old "})
    typed("--", "sh", "run.sh")
    write({"k.yaml": "newer", "again": ""})
    again = typed("reproduce", "run/v0001")
    (aside,) = Path("outputs/.code").resolve().glob("tree-*/*/*")
    assert (Path("k.yaml").read_text(), aside.read_text()) == ("newer", "old more\n")
    assert f"stays in {aside}" in again.stderr


def test_a_sweep_has_one_code_where_the_outputs_root_is_the_project(typed, write):
    write({**PROJECT, "edit.sh": "sleep 0.1; echo 'K = -1' > helper.py"})
    assert losses(typed("-m", "train.py", "x=1,2", "outputs=.")) == [101, 102]
