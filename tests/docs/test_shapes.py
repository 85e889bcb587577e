"""The example of own code and of a pipeline learns, and resuming it changes no weight."""

import json
import shutil
from pathlib import Path

import numpy as np

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "shapes"


def test_a_resumed_training_ends_as_an_unbroken_one(cli, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("outputs"))
    whole = Path(cli("train.py", "epochs=20").stdout.strip())
    cli("train.py", "epochs=7")
    resumed = Path(cli("resume", "train/latest", "epochs=20").stdout.strip())
    one, other = (np.load(run / "files/model.npz") for run in (whole, resumed))
    assert all(np.array_equal(one[name], other[name]) for name in ("hidden", "output"))
    assert (resumed / "metrics.jsonl").read_text() == (whole / "metrics.jsonl").read_text()
    assert json.loads((whole / "run.json").read_text())["metrics"]["accuracy"] > 0.6  # chance: 1/3
