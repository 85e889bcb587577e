"""Which folders count as the system's, as caches, or as ordinary ones."""

from pathlib import Path

import pytest

from runner.traces.places import Kind, Places


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("/lib64", Kind.SYSTEM),
        ("/tmp/ray/session_2026-01-02_03-04-05_6_7/logs", Kind.SYSTEM),
        ("/librispeech/train", Kind.ORDINARY),
        ("/scratch/me/torch/hub", Kind.CACHE),
        ("/work/models/models--org--name/refs", Kind.CACHE),
        ("/scratch/.cache/other", Kind.CACHE),
        ("/scratch/.cache/runs/train/v0001/files", Kind.ORDINARY),
    ],
)
def test_a_folders_kind(folder, kind, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "/scratch/me/torch")
    assert Places(Path("/work"), Path("/scratch/.cache/runs")).of(folder).kind is kind
