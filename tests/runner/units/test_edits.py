"""Code that is edited between runs, or during one."""

import importlib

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
import pathlib
SHAPED = False

def unit(n, folder):
    here = pathlib.Path(__file__).parent
    if (here / ".edit").exists():
        (here / (here / ".edit").read_text()).write_text("K = 9")
    import maths
    return maths.K + len((here / "table.txt").read_text())
"""


@pytest.mark.parametrize(("edited", "status"), [("maths.py", "failed"), ("table.txt", "succeeded")])
def test_an_edit_during_the_run_is_not_journalled_as_the_old_code(save, compute, edited, status):
    original = {"score.py": LATE, "maths.py": "K = 2", "table.txt": "a"}
    save({**original, ".edit": edited})
    assert compute().status == status
    save({**original, ".edit": ".nothing"})
    assert compute().metrics == {"value": 3}
