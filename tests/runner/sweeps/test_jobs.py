"""Jobs that share a machine: `jobs=N` and `gpus=N`."""

import json
import signal
from pathlib import Path

import psutil

from runner.machine import usable_cpus
from tests.support.gpus import simulate_gpus
from tests.support.watching import alive, record_in, wait_until

MEET = "touch at-{n}; until test -e at-1 -a -e at-2; do sleep 0.05; done"


def test_jobs_run_at_once_each_with_its_own_gpu_and_log(cli, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a", "GPU-b")
    script = f"{MEET}; echo job {{n}} has $CUDA_VISIBLE_DEVICES"
    runs = cli("-m", "n=1,2", "jobs=2", "gpus=1", "--", "sh", "-c", script).stdout.split()[:-1]
    gpus = [record_in(run)["gpus"] for run in runs]
    assert sorted(gpus) == [["0"], ["1"]]
    logs = [Path(run, "run.log").read_text().splitlines() for run in runs]
    printed = [[line for line in log if line.startswith("job")] for log in logs]
    assert printed == [[f"job {n} has {gpu}"] for n, (gpu,) in enumerate(gpus, 1)]


def test_a_function_is_imported_with_its_gpu_and_too_many_are_refused(
    typed, write, monkeypatch, tmp_path
):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a")
    seen = "[os.getenv(f'CUDA_{name}') for name in ('VISIBLE_DEVICES', 'DEVICE_ORDER')]"
    write({"f.py": f"import os\nIT = {seen}\ndef f(): print(IT)"})
    assert "['0', 'PCI_BUS_ID']\n" in typed("f.py:f", "gpus=0.5").stderr
    assert record_in(typed("f.py:f").stdout)["gpus"] is None
    assert typed("f.py:f", "gpus=2").returncode == 2


def test_a_plugins_jobs_split_the_workers_and_log_what_they_print(cli, texts):
    done = cli("-m", "task=shout", "data.in=texts", "suffix=a,b,c", "jobs=2")
    runs = done.stdout.split()[:-1]
    assert [record_in(run)["workers"] for run in runs] == [max(1, usable_cpus() // 2)] * 3
    assert [Path(run, "run.log").read_text().count("own print") for run in runs] == [1, 1, 1]
    assert "own print" not in done.stderr


def test_ctrl_c_stops_every_job_and_the_summary_is_written(cli, tmp_path):
    process = cli.start("-m", "task=score", "hang_at=1", "y=1,2,3", "jobs=2")
    wait_until(lambda: len(list(tmp_path.glob("outputs/score/v*/hanging"))) == 2)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    sweep = json.loads((tmp_path / "outputs/sweeps/v0001/sweep.json").read_text())
    assert [sweep["status"], *(job["status"] for job in sweep["jobs"])] == ["interrupted"] * 3
    assert (process.returncode, alive(family)) == (130, [])
