import os
from types import SimpleNamespace

from runner import Record
from runner.execution.sampler import Sampler
from runner.machine import memory_kills

GREEDY = """
import os, signal, time

def samples():
    file = os.path.dirname(os.environ["RUNNER_METRICS"]) + "/.usage.jsonl"
    return len(open(file).readlines()) if os.path.exists(file) else 0

child = os.fork()
held = b"x" * 100_000_000
while time.process_time() < 0.3:
    pass
if not child:
    signal.pause()
wanted = samples() + 3
while samples() < wanted:
    time.sleep(0.05)
os.kill(child, signal.SIGKILL)
os.wait()
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_usage_adds_up_the_processes_and_a_kill_for_memory_is_named(
    typed, write, tmp_path, monkeypatch
):
    write({"greedy.py": GREEDY})
    monkeypatch.setattr("runner.execution.lifecycle.memory_kills", iter([4, 5]).__next__)
    assert typed("greedy.py").returncode == 1

    run = Record.load(tmp_path / "outputs/greedy/v0001")
    assert 200e6 < run.usage["peak_memory"] < 280e6
    assert run.usage["cpu_seconds"] >= 0.6
    assert ("SIGKILL" in run.error, "out of memory" in run.error, run.metrics) == (True, True, {})


def test_kills_for_memory_are_counted_in_the_innermost_group_that_tells(write, tmp_path):
    def count():
        return memory_kills(tmp_path / "cgroup", tmp_path / "proc/self")

    assert count() == 0
    write({"proc/vmstat": "pgfault 9\noom_kill 7\n", "proc/self/cgroup": "0::/job/step\n"})
    assert count() == 7
    write({"cgroup/job/memory.events": "oom 1\noom_kill 2\noom_group_kill 0\n"})
    assert count() == 2


def test_a_gpu_counts_while_one_of_the_runs_processes_is_on_it(monkeypatch):
    def on_gpu(pid, size):
        return SimpleNamespace(pid=pid, usedGpuMemory=size)

    users, busy = {"a": [on_gpu(1, 900)], "b": [on_gpu(1, 900)]}, {"a": 100, "b": 100}
    driver = {
        "nvmlInit": tuple,
        "nvmlShutdown": tuple,
        "nvmlDeviceGetHandleByUUID": str,
        "nvmlDeviceGetComputeRunningProcesses": users.get,
        "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(gpu=busy[gpu]),
    }
    for name, function in driver.items():
        monkeypatch.setattr(f"pynvml.{name}", function)
    monkeypatch.setattr("runner.execution.sampler.visible_gpus", lambda: {"a": "0", "b": "1"})
    sampler = Sampler(None, may_use_gpu=True, cpu_before=0)

    assert "gpu_memory" not in sampler.sample(1)
    for elapsed, size, busy["b"] in [(2, 70, 20), (5, 50, 60)]:
        users["b"][1:] = [on_gpu(os.getpid(), size)]
        assert sampler.sample(elapsed)["gpu_memory"] == size
    usage = sampler.close({"cpu_seconds": 0, "peak_memory": 0})
    assert (usage["gpu_peak_memory"], usage["gpu_utilisation"]) == (70, (20 + 3 * 60) / 4)
