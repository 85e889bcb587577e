"""Tasks that tell how Ray ran their units."""

import json
import os
import time

import ray

from runner import Config, Output, Task
from toy_tasks.units import count_threads


def look_around(number, folder):
    started = time.time()
    time.sleep(0.05)
    given = ray.get_runtime_context().get_assigned_resources()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {**given, "visible": visible, "started": started, "ended": time.time()}


def place(settings, run):
    def numbers():
        for number in range(20 if run.device == "cpu" else 2):
            taken.append(time.time())
            yield number

    taken = []
    found = [done.value for done in run.map(look_around, numbers())]
    run.output("places").write_text(json.dumps(found))
    first_ended = min(each["ended"] for each in found)
    return {"taken_early": sum(moment < first_ended for moment in taken)}


def places(record):
    return json.loads((record.path / "places.json").read_text())


def count_and_raise(number, folder, attempts):
    with open(attempts, "a") as file:  # noqa: PTH123
        file.write("x")
    raise ValueError("bad luck")


def attempt(settings, run):
    list(run.map(count_and_raise, [0], attempts=str(run.path / "attempts")))


def alone(settings, run):
    (done,) = run.map(count_threads, [60])
    return {"threads": done.value[1]}


LONE = Task("alone", alone, Config, devices={"gpu"})
TASK = Task("place", place, Config, outputs={"places": Output("places.json")})
RAISING = Task("attempt", attempt, Config)
