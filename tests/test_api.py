"""The promised names. `api.txt` may gain lines; losing or changing one breaks users' programs."""

import inspect
import re
from importlib import import_module

from runner.cli.parser import build_parser
from runner.cli.tasks import describe_task
from runner.libraries.installed import DISTRIBUTION
from runner.plugins.registry import Plugins
from tests.support import ROOT

TASK_LIBRARIES = ["cv_augment", "datasets", "femnist_reader", "serving"]
MODULES = ["runner", "runner.testing", *(f"runner_tasks.{name}" for name in TASK_LIBRARIES)]


def exported():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def parameters(function):
    names = inspect.signature(function).parameters.values()
    return [each.name for each in names if each.name not in ("self", "cls") and each.name[0] != "_"]


def python_names():
    for name, value in exported():
        yield name
        if inspect.isfunction(value):
            yield from (f"{name}({each})" for each in parameters(value))
        elif inspect.isclass(value):
            members = {*vars(value), *getattr(value, "__annotations__", ())}
            members = {each for each in members if not each.startswith(("_", "model_"))}
            yield from (f"{name}.{each}" for each in members)
            if "__init__" in vars(value) and not hasattr(value, "__dataclass_fields__"):
                yield from (f"{name}({each})" for each in parameters(value.__init__))
            for member in members:
                if callable(method := getattr(value, member, None)):
                    yield from (f"{name}.{member}({each})" for each in parameters(method))


def typed_names():
    for command, parser in build_parser()[1].items():
        yield from (f"runner {command} {flag}" for flag in parser._option_string_actions)
    for name, provided in Plugins.load().tasks.items():
        if provided.package.name == DISTRIBUTION:
            task = describe_task(provided)
            yield from (f"{name} key {key}" for key in task["keys"])
            yield from (f"{name} metric {metric}" for metric in task["metrics"])
            yield from (f"{name} output {each['path']}" for each in task["outputs"].values())


def test_the_public_names_are_the_promised_ones():
    assert {*python_names(), *typed_names()} == {*(ROOT / "tests/api.txt").read_text().splitlines()}


def test_the_reference_has_every_exported_name():
    reference = (ROOT / "docs/api.md").read_text()
    named = set(re.findall(r"`@?(\w+)[`(]", reference))
    assert [name for name, _ in exported() if name.rpartition(".")[2] not in named] == []
