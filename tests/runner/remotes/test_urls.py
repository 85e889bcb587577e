"""Any file system that fsspec knows. tests/interop has a real bucket."""

import os

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.support.remotes import runs_in, saved_run
from tests.support.watching import all_text, bytes_in

URL = "flaky://ada:pa55-w0rd@host/runs"


@pytest.fixture
def store(monkeypatch):
    class Flaky(MemoryFileSystem):
        protocol, store, pseudo_dirs, cachable = "flaky", {}, [""], False
        faults = iter(())

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix(URL.removesuffix("/runs")))

        def _open(self, *arguments, **options):
            self._may_drop()
            return super()._open(*arguments, **options)

        def cat_file(self, *arguments, **options):
            self._may_drop()
            return super().cat_file(*arguments, **options)

        def _may_drop(self):
            if next(type(self).faults, False):
                raise ConnectionResetError(f"no answer from {URL}")

    fsspec.register_implementation("flaky", Flaky, clobber=True)
    monkeypatch.setattr("runner.inputs.stores.WAITS_S", (0, 0))
    monkeypatch.setattr("runner.remotes.transport._BLOCK", 1000)
    monkeypatch.setattr("runner.remotes.transport.Url.threads", 1)
    return Flaky


@pytest.fixture
def run(tmp_path):
    files = {str(size): os.urandom(size) for size in (0, 1, 999, 1000, 1001, 3000)}
    return saved_run(tmp_path / "a", "train/v0001", files)


def test_a_connection_that_drops_now_and_then_costs_nothing(ask, store, run, tmp_path):
    for root, command in [("a", "push"), ("b", "pull")]:
        store.faults = iter([False, False, True] * 100)
        ask(root, command, URL)
    assert bytes_in(tmp_path / "b/train/v0001/files") == bytes_in(run.path / "files")


@pytest.mark.parametrize("requests", [0, 3, 7])
def test_a_connection_that_is_cut_is_exit_1_and_shows_no_password(
    ask, store, run, tmp_path, requests
):
    said = ""
    for root, command in [("a", "push"), ("b", "pull")]:
        store.faults = iter([False] * requests + [True] * 1000)
        said += ask(root, command, URL, status=1).stderr
        assert not runs_in(tmp_path / "b")
        assert command == "pull" or not [key for key in store.store if "/runs/train/" in key]
        store.faults = iter(())
        said += ask(root, command, URL).stderr
    assert bytes_in(tmp_path / "b/train/v0001/files") == bytes_in(run.path / "files")
    assert "no answer from the store" in said
    assert "pa55" not in said + all_text(tmp_path / "b")
