"""Code that is edited between runs, or during one."""

import importlib
import os
import py_compile

import pytest

from runner import Config, Task

pytestmark = pytest.mark.slow


@pytest.fixture
def compute(run_task):
    """Maps `score.unit` over one unit, and gives the record."""

    def task(settings, run):
        score = importlib.import_module("score")
        arguments = {"shape": importlib.import_module("shapes").Shape()} if score.SHAPED else {}
        return {"value": sum(done.value for done in run.map(score.unit, [3], **arguments))}

    return lambda: run_task(Task("t", task, Config))


def test_an_edited_helper_of_a_loose_script_computes_afresh(save, compute):
    score = "import maths\nSHAPED = False\ndef unit(n, folder): return n * maths.K"
    save({"score.py": score, "maths.py": "K = 2", "plots.py": ""})
    assert compute().metrics == {"value": 6}
    save({"plots.py": "EDITED = True"})
    assert compute().units["reused"] == 1
    save({"maths.py": "K = 5"})
    assert compute().metrics == {"value": 15}


def test_an_edited_method_of_an_argument_computes_afresh(save, compute):
    shapes = (
        "import dataclasses\n@dataclasses.dataclass\nclass Shape:\n  def sides(self): return {}"
    )
    save({"score.py": "SHAPED = True\ndef unit(n, folder, shape): return shape.sides()"})
    for sides in (3, 4):
        save({"shapes.py": shapes.format(sides)})
        assert compute().metrics == {"value": sides}


LATE = """
import os, pathlib
SHAPED = False
def unit(n, folder):
    here = pathlib.Path(__file__).parent
    table = (here / "table.txt").read_text()
    # Out of the observer's sight, as an editor is.
    os.system(f"RUNNER_OBSERVER=elsewhere sh {here}/edit.sh")
    import maths
    return maths.K + len(table + (here / "table.txt").read_text())
"""


@pytest.mark.parametrize(("edited", "status"), [("maths.py", "failed"), ("table.txt", "succeeded")])
def test_an_edit_during_the_run_is_not_journalled_as_the_old_code(
    save, compute, tmp_path, edited, status
):
    original = {"score.py": LATE, "maths.py": "K = 2", "table.txt": "a"}
    save({**original, "edit.sh": f"sleep 0.05; echo K = 9 > {tmp_path}/project/{edited}"})
    assert compute().status == status
    save({**original, "edit.sh": ""})
    assert compute().metrics == {"value": 4}


@pytest.mark.parametrize(
    "load", ["pickle.loads(b'cmodel\\nK\\n.')", "eval('__imp' + 'ort__')('model').K"]
)
def test_a_module_that_no_source_names_counts_once_a_unit_has_loaded_it(save, compute, load):
    save({"score.py": f"import pickle\nSHAPED = False\ndef unit(n, folder): return {load}"})
    results = []
    for k in (1, 1, 22, 1):
        save({"model.py": f"K = {k}"})
        record = compute()
        results.append((record.metrics["value"], record.units["reused"]))
    assert results == [(1, 0), (1, 1), (22, 0), (1, 1)]


def test_bytecode_of_an_earlier_edit_with_the_same_size_and_time_is_not_run(
    save, compute, tmp_path
):
    save({"score.py": "SHAPED = False\ndef unit(n, folder): import maths; return maths.K"})
    for k in (1, 2):
        save({"maths.py": f"K = {k}"})
        os.utime(source := tmp_path / "project/maths.py", (1, 1))
        assert compute().metrics == {"value": k}
        py_compile.compile(source)


def test_a_unit_outlives_an_edit_of_a_module_that_it_has_imported(save, compute):
    edit = "open(maths.__file__, 'a').write('# note')"
    unit = f"def unit(n, folder): import maths; {edit}; return maths.K"
    save({"score.py": f"SHAPED = False\n{unit}", "maths.py": "K = 2"})
    assert compute().metrics == {"value": 2}


def test_classes_of_one_name_in_two_modules_are_different_arguments(save, run_task):
    shape = "import dataclasses\n@dataclasses.dataclass\nclass Shape:\n  sides = {}"
    save({"three.py": shape.format(3), "four.py": shape.format(4)})
    save({"score.py": "import three, four\ndef unit(shape, folder): return shape.sides"})
    score = importlib.import_module("score")
    shapes = [score.three.Shape(), score.four.Shape(), score.three.Shape, score.four.Shape]

    def task(settings, run):
        return {str(done.index): done.value for done in run.map(score.unit, shapes)}

    assert list(run_task(Task("t", task, Config)).metrics.values()) == [3, 4, 3, 4]


def test_a_new_file_in_a_dataset_beside_the_code_is_the_only_one_computed(save, run_task):
    here = "import pathlib\nDATA = pathlib.Path(__file__).parent / 'data'\n"
    save({"score.py": f"{here}def unit(path, folder): return path.read_text()", "data/1": ""})
    score = importlib.import_module("score")

    def task(settings, run):
        list(run.map(score.unit, sorted(score.DATA.iterdir())))

    run_task(Task("t", task, Config))
    save({"data/2": ""})
    assert run_task(Task("t", task, Config)).units == {"computed": 1, "reused": 1, "failed": 0}


def test_a_unit_that_the_others_read_by_name_counts_for_all(save, run_task, tmp_path):
    read = "(pathlib.Path(__file__).parent / 'data' / 'train').read_text()"
    save({"score.py": f"import pathlib\ndef unit(path, folder): return int({read})"})
    paths = [tmp_path / "project/data" / name for name in ("train", "test")]

    def task(settings, run):
        return sum(done.value for done in run.map(importlib.import_module("score").unit, paths))

    save({"data/test": ""})
    for mean in (1, 20):
        save({"data/train": str(mean)})
        assert run_task(Task("t", task, Config)).metrics == {"result": 2 * mean}


def test_a_file_that_the_code_names_and_no_unit_reads_does_not_count(save, compute):
    score = "SHAPED = False\nRESULTS = 'results.json'\ndef unit(n, folder): return 1"
    save({"score.py": score + "\ndef plot(): import plots", "results.json": "", "plots.py": ""})
    compute()
    save({"results.json": "{}", "plots.py": "K = 2"})
    assert compute().units["reused"] == 1


def test_a_unit_counts_all_that_its_worker_has_read(save, run_task, tmp_path):
    score = """
import functools, pathlib
@functools.cache
def table(): return int(pathlib.Path(__file__).with_name("table").read_text())
def unit(n, folder): return n * table() if n else 0
"""
    save({"score.py": score})

    def task(settings, run):
        return sum(d.value for d in run.map(importlib.import_module("score").unit, [0, 1, 2]))

    records = []
    for k in (1, 5):
        save({"table": str(k)})
        records.append(run_task(Task("t", task, Config), {"workers": 1}))
    assert [(each.metrics["result"], each.units["reused"]) for each in records] == [(3, 0), (15, 1)]


def test_a_file_read_from_the_current_folder_counts_there(save, compute, tmp_path, monkeypatch):
    save({"score.py": "SHAPED = False\ndef unit(n, folder): return int(open('k').read())"})
    for k in ("1", "2"):
        save({f"{k}/k": k})
        monkeypatch.chdir(tmp_path / "project" / k)
        assert compute().metrics == {"value": int(k)}


def test_a_module_that_a_library_writes_for_one_process_does_not_count(save, compute):
    score = """
import sys, tempfile
SHAPED = False
def unit(n, folder):
    with tempfile.TemporaryDirectory() as made:
        open(f"{made}/generated.py", "w").write("K = 4")
        sys.path.append(made)
        import generated
    return generated.K
"""
    save({"score.py": score})
    assert [compute().units["reused"] for _ in range(2)] == [0, 1]
