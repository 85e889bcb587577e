import importlib
import sys

import pytest


@pytest.fixture
def save(tmp_path, add_to_path, monkeypatch):
    """Writes files, given by their paths, into a project folder that is on `sys.path`."""
    (project := tmp_path / "project").mkdir()
    add_to_path(project)
    # This process would take cached bytecode for a file that is edited within the second.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(files):
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        importlib.invalidate_caches()

    yield save
    for name, module in list(sys.modules.items()):
        if str(project) in str(getattr(module, "__spec__", "")):
            del sys.modules[name]
