import pytest


@pytest.fixture(autouse=True)
def with_toys(toys):
    """The core's tests all run the toy tasks."""


@pytest.fixture
def texts(tmp_path):
    """Three files, whose natural order is not their alphabetical one."""
    folder = tmp_path / "texts"
    folder.mkdir()
    for name, text in {"1.txt": "one", "2.txt": "two", "10.txt": "ten"}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """A file here makes the unit of the same name misbehave."""
    folder = tmp_path / "faults"
    folder.mkdir()
    monkeypatch.setenv("TOY_FAULTS", str(folder))
    return folder
