import subprocess
import sys

import pytest

from runner import Refused
from runner.kit.scaffold import write_plugin


@pytest.mark.parametrize(
    "name", ["Word", "a-b", "1st", "a_", "../up", "", "class", "json", "numpy", "pillow", "shout"]
)
def test_a_name_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises(Refused, match="name"):
        write_plugin(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(Refused, match="exists already"):
        write_plugin("mine", tmp_path)
    assert not list((tmp_path / "mine").iterdir())


@pytest.mark.slow
def test_the_new_package_is_typed(tmp_path):
    folder = write_plugin("mine", tmp_path)
    command = [sys.executable, "-m", "mypy", "--strict", "src"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout.startswith("Success")
