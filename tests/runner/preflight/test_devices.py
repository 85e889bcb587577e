import os

import pynvml
import pytest

from runner import Config, Refused, Task
from runner.machine import gpu_variables, usable_cpus, usable_gpus
from runner.preflight import devices


def note_device(settings, run):
    return {"on_gpu": run.device == "gpu"}


@pytest.fixture
def gpus(monkeypatch):
    """A driver with the GPUs in this list."""
    uuids = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlShutdown", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: len(uuids))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUUID", lambda index: uuids[index])
    return uuids


@pytest.mark.parametrize(
    ("declared", "asked", "present", "expected"),
    [
        ({"cpu"}, "auto", 1, "cpu"),
        ({"cpu", "gpu"}, "auto", 1, "gpu"),
        ({"cpu", "gpu"}, "auto", 0, "cpu"),
        ({"cpu", "gpu"}, "cpu", 1, "cpu"),
        (lambda settings: {"gpu"}, "auto", 1, "gpu"),
        (lambda settings: set(), "gpu", 0, "gpu"),
        (lambda settings: set(), "auto", 1, "cpu"),
    ],
)
def test_the_device_follows_the_declaration(run_task, gpus, declared, asked, present, expected):
    gpus += ["GPU-a"] * present
    record = run_task(Task("t", note_device, Config, devices=declared), {"device": asked})
    assert (record.device, record.metrics["on_gpu"]) == (expected, expected == "gpu")


@pytest.mark.parametrize(
    ("declared", "asked", "words"),
    [
        ({"cpu", "gpu"}, "gpu", "there is none"),
        ({"gpu"}, "auto", "there is none"),
        ({"gpu"}, "cpu", "use device=gpu"),
    ],
)
def test_a_missing_device_is_refused(run_task, gpus, declared, asked, words):
    with pytest.raises(Refused, match=words):
        run_task(Task("t", note_device, Config, devices=declared), {"device": asked})


@pytest.mark.parametrize(
    ("variable", "count"),
    [("", 0), ("-1", 0), ("1", 1), ("1,0", 2), ("0,7,1", 1), ("GPU-b", 1), ("GPU-c", 0)],
)
def test_cuda_visible_devices_is_honoured(gpus, monkeypatch, variable, count):
    gpus += ["GPU-aa", "GPU-bb"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
    assert len(usable_gpus()) == count


def test_no_driver_means_no_gpu(monkeypatch):
    def missing():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", missing)
    assert usable_gpus() == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/b/cpu.max": "max 100000"}, 8),
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_cgroup_quota_caps_the_cpus(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    for name, text in {"cgroup": "0::/a/b\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path, tmp_path) == expected


def test_an_amd_gpu_is_named_in_a_warning(run_task, gpus, monkeypatch, capfd):
    monkeypatch.setattr(devices, "has_amd_gpu", lambda: True)
    devices._warn_of_amd.cache_clear()
    record = run_task(Task("t", note_device, Config, devices={"cpu", "gpu"}))
    assert (record.device, "has an AMD GPU" in capfd.readouterr().err) == ("cpu", True)


def test_a_process_gets_numbers_in_the_drivers_order_and_uuids_only_for_mig(gpus, monkeypatch):
    gpus += ["GPU-aa", "GPU-bb"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-bb,GPU-aa")
    expected = {"CUDA_VISIBLE_DEVICES": "1,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert gpu_variables(usable_gpus()) == expected
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-cc")
    assert gpu_variables(usable_gpus())["CUDA_VISIBLE_DEVICES"] == "MIG-cc"
