import os
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from runner import Refused
from runner.storage.directory import claim_version, group_writable

GROUP = 5000


@contextmanager
def acting_as(user):
    """Takes the rights of a user whose own group is private, and who is in GROUP too."""
    groups = os.getgroups()
    os.setgroups([GROUP])
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(groups)


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield
    assert os.umask(before) == 0o022


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "shared"), [(0o775, True), (0o755, False)])
def test_every_folder_is_the_groups_only_where_the_root_is(typed, texts, umask, mode, shared):
    (outputs := Path("outputs")).mkdir()
    outputs.chmod(mode)
    assert typed("-m", "task=shout", f"data.in={texts}", "suffix=a,b", "workers=1").returncode == 0
    assert typed("report").returncode == 0
    folders = [Path(folder) for folder, _, _ in os.walk(outputs)]
    assert len(folders) > 10
    assert {bool(folder.stat().st_mode & stat.S_IWGRP) for folder in folders} == {shared}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as two users")
def test_a_second_user_can_write_or_is_refused_at_the_start(tmp_path, monkeypatch, umask):
    os.chown(tmp_path, -1, GROUP)
    tmp_path.chmod(0o775)
    monkeypatch.chdir(tmp_path)
    with acting_as(5001):
        Path("private").mkdir()
        with group_writable(Path()):
            (claim_version(Path("train")) / "files/deep").mkdir(parents=True)
    with acting_as(5002):
        assert claim_version(Path("train")).name == "v0002"
        Path("train/v0001/files/deep").rmdir()
        with pytest.raises(Refused, match="belongs to another user"):
            claim_version(Path("private"))
