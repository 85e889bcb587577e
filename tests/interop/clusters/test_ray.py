import os
import shutil
import signal
import sys
import tempfile
import threading
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from runner import Record, Refused
from runner.plugins.registry import Plugins
from runner.task.declaration import load_function
from tests.support import ROOT
from tests.support.clusters import Cluster, free_ports
from tests.support.watching import alive, all_text, bytes_in, loud, wait_until
from tests.support.web_server import serving


@pytest.fixture(scope="module")
def ray_home():
    """Short, since Ray keeps sockets in it."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder, pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())
        patch.syspath_prepend(ROOT / "tests/toys")
        yield Path(folder)


@pytest.fixture(scope="module")
def running_cluster(ray_home):
    cluster = Cluster(ray_home)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", f"{ROOT}/tests/toys:{cluster.private}")
            cluster.start()
            yield cluster
    finally:
        if "ray" in sys.modules:
            sys.modules["ray"].shutdown()
        for node in reversed(cluster.nodes):
            node.kill()


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", running_cluster.address)
    if running_cluster.worker.process.poll() is not None:
        running_cluster.add_worker()
    for fault in running_cluster.faults.iterdir():
        fault.unlink()
    return running_cluster


@pytest.fixture
def on_ray(cluster, run_task):
    return lambda task, settings=None: run_task(task, {"engine": "ray", **(settings or {})})


@pytest.fixture
def texts(tmp_path):
    (folder := tmp_path / "texts").mkdir()
    for name in ("a", "b", "c"):
        (folder / f"{name}.txt").write_text(name * 3)
    return folder


@pytest.fixture
def placing(ray_home):
    from toy_tasks import placing

    return placing


def test_an_instance_of_its_own_is_stopped_with_the_run_and_the_work_is_kept(
    ray_home, toys, cli, texts, tmp_path
):
    (faults := tmp_path / ".cache").mkdir()  # so that no trace counts what is deleted there
    (hang := faults / "c.txt").write_text("hang")
    environment = os.environ | {"TOY_FAULTS": str(faults)}
    process = cli.start("task=shout", "data.in=texts", "engine=ray", "workers=2", env=environment)
    run = tmp_path / "outputs/shout/v0001"
    wait_until(lambda: hang.with_suffix(".reached").exists() and len(loud(run)) == 2, 120)
    family = psutil.Process(process.pid).children(recursive=True)
    assert "raylet" in [child.name() for child in family]

    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 143
    assert Record.load(run).error == "stopped by SIGTERM"
    wait_until(lambda: not alive(family), 20)
    hang.unlink()
    again = Record.load(cli("task=shout", "data.in=texts", env=environment).stdout.strip())
    assert again.units == {"computed": 1, "reused": 2, "failed": 0}


@pytest.mark.parametrize("name", ["wds_resize", "cv_augment", "femnist_reader"])
def test_each_data_task_gives_the_local_bytes_and_either_engine_reuses_the_other(
    on_ray, run_task, tmp_path, name
):
    settings = dict(load_function(Plugins.load().find(name).task.demo)(tmp_path))
    local, ray = run_task(name, settings), on_ray(name, settings | {"reuse": False})
    assert (ray.status, ray.units) == ("succeeded", local.units)
    for output in local.outputs.values():
        assert bytes_in(ray.path / output["path"]) == bytes_in(local.path / output["path"])

    shutil.rmtree(local.path)
    assert run_task(name, settings).units["computed"] == 0
    assert on_ray(name, settings).units["computed"] == 0


def test_needs_become_resources_and_the_gpu_is_the_clusters(on_ray, placing):
    record = on_ray(replace(placing.TASK, devices={"cpu", "gpu"}, unit_gpus=0.5))
    assert record.device == "gpu"
    assert {(p["CPU"], p["GPU"], p["visible"]) for p in placing.places(record)} == {(1, 0.5, "0")}
    assert {
        p["CPU"] for p in placing.places(on_ray(replace(placing.TASK, name="wide", unit_cpus=2)))
    } == {2}
    with pytest.raises(Refused, match="needs 3 CPUs on one node"):
        on_ray(replace(placing.TASK, unit_cpus=3))


def test_a_lone_unit_is_given_a_node_s_idle_cores(on_ray, placing):
    assert on_ray(placing.LONE).metrics == {"threads": 2}


def test_units_in_flight_are_bounded_by_the_cluster_or_by_workers(on_ray, placing):
    assert on_ray(placing.TASK).metrics["taken_early"] <= 2 * 3 + 2 + 1
    places = placing.places(on_ray(placing.TASK, {"workers": 1, "reuse": False}))
    assert all(a["ended"] <= b["started"] for a, b in pairwise(places))


def test_a_lost_unit_is_run_again_and_one_that_raises_is_not(on_ray, cluster, texts, placing):
    (cluster.faults / "a.txt").write_text("die once")
    assert loud(on_ray("shout", {"data.in": texts}).path) == ["AAA", "BBB", "CCC"]

    record = on_ray(placing.RAISING)
    assert "unit 0: ValueError: bad luck" in record.error
    assert (record.path / "attempts").read_text() == "x"


def test_a_unit_that_always_kills_its_worker_fails_alone(on_ray, cluster, texts):
    (cluster.faults / "a.txt").write_text("die")
    record = on_ray("shout", {"data.in": texts})
    assert "a.txt: its worker or node died, 4 times" in record.error
    assert loud(record.path) == ["BBB", "CCC"]


def test_an_outputs_folder_that_a_node_lacks_is_refused(on_ray, cluster, texts):
    with pytest.raises(Refused, match=f"doesn't share the folder {cluster.private}"):
        on_ray("shout", {"data.in": texts, "outputs": cluster.private / "outputs"})
    assert not list(cluster.private.glob(".shared*")) + list(cluster.private.glob("outputs"))


def test_an_input_that_a_node_lacks_is_named(on_ray, cluster, capfd):
    (file := cluster.private / "a.txt").write_text("a")
    on_ray("shout", {"data.in": file})
    assert f"can't see {file}" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("change", "words"),
    [("edit", "has other code in the package toy_tasks"), ("rename", "can't import new_tasks")],
)
def test_plugin_code_that_the_nodes_lack_is_refused(cluster, cli, texts, tmp_path, change, words):
    plugin = shutil.copytree(ROOT / "tests/toys", tmp_path / "plugin")
    if change == "edit":
        (plugin / "toy_tasks/new.py").touch()
    else:
        (plugin / "toy_tasks").rename(plugin / "new_tasks")
        entries = next(plugin.glob("*/entry_points.txt"))
        entries.write_text(entries.read_text().replace("toy_tasks", "new_tasks"))
    environment = os.environ | {"PYTHONPATH": str(plugin)}
    result = cli("task=shout", "data.in=texts", "engine=ray", env=environment)
    assert (result.returncode, (tmp_path / "outputs").exists()) == (2, False)
    assert words in result.stderr


def test_a_cluster_that_cannot_be_joined_is_refused_with_the_cause(cluster, cli, texts):
    def refusal(environment):
        result = cli("task=shout", "data.in=texts", "engine=ray", env=environment)
        assert (result.returncode, "Traceback" in result.stderr) == (2, False)
        return result.stderr

    assert "refused" in refusal(os.environ | {"RAY_ADDRESS": f"127.0.0.1:{free_ports(1)[0]}"})
    assert "token" in refusal({k: v for k, v in os.environ.items() if k != "RAY_AUTH_TOKEN"})


def test_a_run_outlives_a_node_and_tells_ray_no_secret(
    cluster, on_ray, placing, cli, shards, resized, ray_home
):
    with serving() as server:
        go_on = threading.Event()
        for file in shards.iterdir():
            server.objects[file.name] = file.read_bytes()
            server.script[file.name] = [("hold", go_on)]
        url = server.url("{0..5}.tar?X-Amz-Signature=s3cr3t")
        process = cli.start("task=wds_resize", f"data.in={url}", "engine=ray")
        wait_until(lambda: len(server.gets) == 3, 120)  # each CPU is in the middle of a unit
        cluster.worker.kill()
        go_on.set()
        stdout, stderr = process.communicate(timeout=120)

    assert process.returncode == 0, stderr
    assert bytes_in(Path(stdout.strip(), "shards")) == resized
    assert len(server.gets) == 6 + 2
    on_ray(placing.TASK)
    wait_until(lambda: "GPU" not in sys.modules["ray"].cluster_resources())
    with pytest.raises(Refused, match="needs a GPU and the cluster has none"):
        on_ray(replace(placing.TASK, devices={"gpu"}))
    jobs = sys.modules["ray"]._private.state.jobs()
    kept = all_text(cli.cwd / "outputs") + all_text(ray_home / "ray/session_latest/logs")
    assert "s3cr3t" not in f"{stderr} {jobs} {kept}"


def test_a_pipelines_step_uses_the_cluster(cluster, run_task, texts, tmp_path):
    flow = tmp_path / "flow.yaml"
    flow.write_text("steps: {loud: {task: shout, data.in: texts, engine: ray}}")
    step = Record.load(run_task(flow).path / "steps/loud")
    assert (step.settings["engine"], loud(step.path)) == ("ray", ["AAA", "BBB", "CCC"])


def test_a_functions_units_run_on_ray(ray_home, cli, tmp_path):
    (tmp_path / "squares.py").write_text(
        "import ray, runner\n"
        "def unit(n, folder): return n * n * ray.is_initialized()\n"
        "def total(run: runner.Run): return sum(done.value for done in run.map(unit, range(4)))"
    )
    done = cli("squares.py:total", "engine=ray", "workers=1")
    assert Record.load(done.stdout.strip()).metrics == {"result": 14}, done.stderr
