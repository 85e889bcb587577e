"""What needs no running Ray. The rest is in tests/interop/clusters."""

import sys
from importlib import metadata

import pytest

from runner import Refused
from runner.engines.ray.node import DriverEnvironment


def test_without_the_extra_the_error_gives_the_install_command(run_task, texts, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("runner.engines.ray")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(Refused, match=r"pip install 'hydra-task-runner\[ray\]'"):
        run_task("shout", {"data.in": texts, "engine": "ray"})


@pytest.mark.parametrize(
    ("libraries", "words"),
    [
        ({"pillow": "1.0"}, f"has pillow {metadata.version('pillow')} where this machine has 1.0"),
        ({"absent-library": "2"}, "has no absent-library where this machine has 2"),
    ],
)
def test_a_node_with_other_libraries_is_told_apart(libraries, words):
    assert (
        DriverEnvironment.here("toy_tasks", {"pillow": metadata.version("pillow")}).difference()
        is None
    )
    assert words in DriverEnvironment.here("toy_tasks", libraries).difference()


@pytest.mark.slow
def test_a_ray_without_the_private_function_that_hides_the_command_still_starts(monkeypatch):
    import ray

    from runner.engines.ray.connection import start_instance

    started = []
    monkeypatch.setattr(ray, "init", lambda **options: started.append(options["num_cpus"]))
    monkeypatch.setattr(ray._private.utils, "get_entrypoint_name", lambda: "runner --token=a")
    start_instance(1, 0, {})
    assert ray._private.utils.get_entrypoint_name() == "runner"
    monkeypatch.delitem(sys.modules, "ray._private.utils")
    monkeypatch.delattr(ray._private, "utils")
    start_instance(2, 0, {})
    assert started == [1, 2]
