import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fedavg.network import Network

from runner import Refused
from runner.testing import check_task

LEAF = Path(__file__).absolute().parents[4] / "shared" / "data" / "femnist"


@pytest.fixture
def femnist(run_task):
    if not LEAF.is_dir() and not os.environ.get("CI"):
        pytest.skip(f"needs LEAF files in {LEAF}")
    return run_task("femnist_reader", {"data.in": LEAF}).path


def test_it_conforms(femnist):
    check_task("fedavg", {"data.in": femnist, "rounds": 2, "model": "mlp"})


def test_it_learns_and_a_longer_training_carries_on(run_task, femnist):
    run_task("fedavg", {"data.in": femnist, "rounds": 5})
    record = run_task("fedavg", {"data.in": femnist, "rounds": 20})
    assert (record.units["reused"], record.units["computed"]) == (5, 15)
    first, *_, last = csv.DictReader((record.path / "curve.csv").read_text().splitlines())
    # The commonest character makes up under a tenth of the test images.
    assert float(first["accuracy"]) < 35 and float(last["accuracy"]) > 45


def test_leaf_files_that_are_not_converted_are_refused(run_task, femnist):
    with pytest.raises(Refused, match="one femnist_reader run"):
        run_task("fedavg", {"data.in": LEAF})


def test_its_sweep_tries_each_rate_on_each_model(femnist, tmp_path):
    arguments = ["sweep=fedavg_rates", f"data.in={femnist}", "rounds=1", f"outputs={tmp_path}"]
    subprocess.run([sys.executable, "-m", "runner", *arguments], check=True)
    sweep = json.loads((tmp_path / "sweeps" / "latest" / "sweep.json").read_text())
    assert (sweep["keys"], len(sweep["points"])) == (["training.learning_rate", "model"], 6)


def test_its_pipeline_gives_a_curve_for_each_alpha(femnist, tmp_path):
    arguments = ["-m", Path(__file__).parents[1] / "skew.yaml", f"leaf={LEAF}", "alpha=0.01,100"]
    command = [sys.executable, "-m", "runner", *arguments, "train.rounds=2", f"outputs={tmp_path}"]
    subprocess.run(command, check=True)
    skewed, even = (
        [json.loads(line) for line in file.read_text().splitlines()]
        for file in sorted(tmp_path.glob("fedavg/v*/metrics.jsonl"))
    )
    assert [point["step"] for point in skewed] == [1, 2] and skewed != even


def test_the_gradient_is_the_slope_of_the_loss():
    random = np.random.default_rng(0)
    network, x, y = Network([3, 4, 2]), random.random((5, 3)), np.array([0, 1, 1, 0, 1])
    weights = network.initial(random).astype(float)

    def loss(w):
        hidden = np.maximum(x @ w[:12].reshape(3, 4) + w[12:16], 0)
        odds = np.exp(hidden @ w[16:24].reshape(4, 2) + w[24:])
        return -np.log(odds[range(5), y] / odds.sum(axis=1)).mean()

    slopes = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in np.eye(26) * 1e-6]
    assert network.gradient(weights, x, y) == pytest.approx(slopes, abs=1e-6)
