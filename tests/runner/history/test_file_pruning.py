from runner import Record
from runner.inputs.runs import RunLookup
from runner.pipelines.step_key import is_intact

SAVES = """
import os
from runner import log_metrics

os.chdir(os.environ["RUNNER_FILES"])
os.makedirs("deep", exist_ok=True)
for name in ("deep/a.ckpt", "b.txt"):
    open(name, "wb").write(os.urandom(1 << 16))
os.symlink("deep/a.ckpt", "last")
log_metrics({"loss": 1})
"""


def test_matching_files_go_on_purpose_and_the_rest_of_the_run_stays(outputs, command, write):
    write({"fit.py": SAVES})
    command("fit.py")
    command("fit.py")
    old, latest = (Record.load(outputs / f"fit/v000{n}") for n in (1, 2))
    patterns = "--files", "*.ckpt", "--files", "*.json*", "--files", "*.py"

    listed = command("prune", *patterns, "--dry-run", "--json")[1]
    assert (listed["runs"], list(listed["spared"])) == (["fit/v0001"], ["fit/v0002"])
    assert 1 << 16 <= listed["bytes"] < 1 << 17
    assert is_intact(old)
    assert "Deleted 2 files of 1 run" in command("prune", *patterns, "--yes")[2]

    assert sorted(each.name for each in (old.path / "files").rglob("*")) == ["b.txt", "deep"]
    assert (old.curve("loss"), (old.path / "code/fit.py").read_text()) == ([(0, 1)], SAVES)
    assert (is_intact(old), is_intact(latest)) == (False, True)
    status, verified, _ = command("verify", "fit/v0001", "--json")
    assert (status, verified["dropped"]) == (0, ["files/deep/a.ckpt", "files/last"])
    assert "files/last, on purpose" in command("show", "fit/v0001")[1]
    (lookup := RunLookup()).check_whole(str(old.path / "files"))
    assert ["was dropped by prune" in each for each in lookup.damage] == [True, True]
    (old.path / "files/b.txt").unlink()
    assert command("verify", "fit/v0001", "--json")[1]["problems"] == ["files/b.txt is missing"]
