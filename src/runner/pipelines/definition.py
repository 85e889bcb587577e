"""A pipeline as plain data: its file, read and checked, apart from what runs it."""

import copy
import graphlib
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from runner.config.arguments import merge_overrides, name_of, parent_of
from runner.config.hydra_internals import config_errors, parse_override
from runner.config.quoting import escape_interpolation, literal
from runner.config.stored import flattened
from runner.errors import Refused, nearest
from runner.plugins.fields import REQUIRED
from runner.plugins.keys import values_of

MAX_BYTES = 1 << 20
MAX_STEPS = 1000
MAX_VALUES = 100_000
"""With every YAML alias written out."""
MAX_DEPTH = 32

REFERENCE = re.compile(r"\$\{step:\s*([^${}]*?)\s*\}")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_STEP_KEYS = ("task", "command", "deps")
"""What a step has besides its task's keys. A plain script's `args` are taken out of those later."""
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"}


@dataclass(frozen=True)
class Step:
    """One step. `${step:NAME}` still stands in it for another step's run directory."""

    name: str
    task: str | None
    command: tuple[str, ...]
    values: dict[str, Any]
    """The task's keys as the file gives them, dotted."""
    typed: tuple[str, ...]
    """The arguments for this step on the command line, which come on top."""
    deps: tuple[str, ...]
    secrets: frozenset[str] = frozenset()
    """The pipeline's credentials that it is given, under whatever names."""

    @property
    def needs(self) -> list[str]:
        texts = values_of([self.task, self.command, self.values, self.deps])
        return list(dict.fromkeys(n for _, text in texts for n in REFERENCE.findall(str(text))))

    @property
    def script_arguments(self) -> list[str]:
        """Its `args`, which are the words after a plain script."""
        typed = [parse_override(each).value() for each in self.typed if name_of(each) == "args"]
        words = [self.values.get("args"), *typed][-1] or []
        if isinstance(words, list):
            return [word if isinstance(word, str) else literal(word) for word in words]
        return _words(self.name, words if isinstance(words, str) else literal(words))

    def arguments(self, runs: Mapping[str, str]) -> list[str]:
        """Returns its keys as they would be typed, given the directory of each step it needs."""
        escaped = {name: escape_interpolation(path) for name, path in runs.items()}
        values = _each_text(self.values, lambda text: with_runs(text, escaped))
        given = [k if k[0] == "~" and v is None else f"{k}={literal(v)}" for k, v in values.items()]
        return merge_overrides(given, self.typed)


def with_runs(text: str, runs: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda match: runs.get(match[1], match[0]), text)


def read_file(file: Path) -> dict[str, Any]:
    """Returns the file's content, with each step's keys dotted and its command split into words."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Refused(f"it is over {MAX_BYTES >> 20} MB; is it a pipeline?")
        text = file.read_text(encoding="utf-8-sig")
        _check_size(yaml.compose(text, yaml.SafeLoader), 0, {})
        with config_errors():
            content = OmegaConf.to_container(OmegaConf.create(text))
    except UnicodeError:
        raise Refused("it is not UTF-8; save it as that") from None
    except OSError as error:
        raise Refused(f"can't read it: {error.strerror}") from None
    except RecursionError:
        raise Refused(f"it is nested over {MAX_DEPTH} deep") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise Refused(f"line {mark.line + 1}: {problem}" if mark else problem) from None
    if not isinstance(content, dict) or not isinstance(content.get("steps"), dict):
        keys = map(str, content if isinstance(content, dict) else ())
        near = nearest("steps", keys, "").replace("did you mean", "it has").rstrip("?")
        raise Refused(f"it needs `steps:`, with a name and keys for each step{near and '; '}{near}")
    steps = content["steps"]
    if not 0 < len(steps) <= MAX_STEPS:
        raise Refused(f"a pipeline has 1 to {MAX_STEPS:,} steps, and this has {len(steps):,}")
    own = {str(name): value for name, value in content.items() if name != "steps"}
    return {**own, "steps": {name: _step_keys(name, steps[name], own) for name in steps}}


def with_overrides(
    content: dict[str, Any], overrides: Iterable[str]
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Returns the content with its own keys set, and the arguments that go to each step."""
    content = copy.deepcopy(content)
    typed: dict[str, list[str]] = {name: [] for name in content["steps"]}
    own = own_keys(content)
    for override in overrides:
        name = name_of(override)
        prefix, (step, _, key) = override[: override.index(name)], name.partition(".")
        if step in typed and key:
            if (key in _STEP_KEYS and not prefix) or "${" in override:
                value = parse_override(override).value()
                keys = _step_keys(step, {**content["steps"][step], prefix + key: value}, {})
                content["steps"][step] = keys
            else:
                typed[step].append(prefix + override.removeprefix(f"{prefix}{step}."))
        elif name in own or (prefix.startswith("+") and step not in (*typed, "steps")):
            if (parsed := parse_override(override)).is_sweep_override():
                raise Refused(f"{name} has several values; add -m to run each in turn")
            holder, last = (content, name) if name in content else parent_of(name, content)
            holder[last] = parsed.value()
        else:
            known = [*own, *(f"{each}.{key}" for each in typed if key)]
            known += [f"{each}.{k}" for each, keys in content["steps"].items() for k in keys]
            advice = nearest(
                name, known, f"a step's key is STEP.KEY; the steps are {', '.join(typed)}"
            )
            raise Refused(f"there is no key {name!r}; {advice}")
    return content, typed


def own_keys(content: Mapping[str, Any]) -> dict[str, Any]:
    return dict(flattened({name: content[name] for name in content if name != "steps"}, {}))


def resolve(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the content with every `${...}` filled in, except `${step:NAME}`."""
    for name, value in own_keys(content).items():
        if value == REQUIRED:
            raise Refused(f"it needs {name}; add {name}=...")
    if "${" not in REFERENCE.sub("", repr(content)):
        return content
    kept = _each_text(content, lambda text: REFERENCE.sub(r"\\\g<0>", text))
    with config_errors():
        resolved: Any = OmegaConf.to_container(OmegaConf.create(kept), resolve=True)
    return dict(resolved)


def steps_of(content: dict[str, Any], typed: Mapping[str, Sequence[str]]) -> dict[str, Step]:
    """Returns the steps of resolved content, each after those that it needs."""
    steps = {}
    for name, keys in content["steps"].items():
        values = {key: value for key, value in keys.items() if key not in _STEP_KEYS}
        command = tuple(
            word if isinstance(word, str) else literal(word) for word in keys.get("command", ())
        )
        deps = tuple(map(str, keys.get("deps", ())))
        steps[name] = Step(name, keys.get("task"), command, values, tuple(typed[name]), deps)
    for step in steps.values():
        for needed in filter(lambda name: name not in steps, step.needs):
            advice = nearest(needed, steps, f"the steps are {', '.join(steps)}")
            raise Refused(f"step {step.name}: there is no step {needed!r}; {advice}")
    try:
        order = graphlib.TopologicalSorter({name: each.needs for name, each in steps.items()})
        return {name: steps[name] for name in order.static_order()}
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise Refused(f"the steps form a cycle: {cycle}; remove a ${{step:...}}") from None


def up_to(last: str, steps: Mapping[str, Step]) -> dict[str, Step]:
    """Returns one step and all that it needs."""
    if last not in steps:
        advice = nearest(last, steps, f"the steps are {', '.join(steps)}")
        raise Refused(f"until: there is no step {last!r}; {advice}")
    wanted = {last}
    for step in reversed(list(steps.values())):
        wanted.update(step.needs if step.name in wanted else ())
    return {name: step for name, step in steps.items() if name in wanted}


def _step_keys(name: object, given: object, own: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in ("hydra", "runner"):
        raise Refused(f"a step can't be named {name!r}; use letters, digits, _ and -")
    if name in own:
        raise Refused(f"{name} is both a key and a step; rename one")
    keys = dict(flattened(given, {})) if isinstance(given, dict) else {}
    if ("task" in keys) == ("command" in keys) or not (keys.get("task") or keys.get("command")):
        raise Refused(f"step {name}: give it either `task:` or `command:`")
    if not isinstance(keys.get("task", ""), str):
        raise Refused(f"step {name}: its task must be a name or a script")
    if isinstance(command := keys.get("command", []), str):
        keys["command"] = _words(name, command)
    elif not isinstance(command, list):
        raise Refused(f"step {name}: its command must be a line or a list of words")
    if not isinstance(deps := keys.get("deps", []), list):
        keys["deps"] = [] if deps is None else [deps]
    return keys


def _words(step: str, command: str) -> list[str]:
    try:
        words, unquoted = shlex.split(command), shlex.split(command, posix=False)
    except ValueError as error:
        raise Refused(f"step {step}: can't read its command: {str(error).lower()}") from None
    for word in _SHELL_WORDS.intersection(unquoted):
        raise Refused(f"step {step}: a command has no shell for {word}; put it in a script")
    if not words:
        raise Refused(f"step {step}: its command is empty")
    return words


def _check_size(node: yaml.Node | None, depth: int, sizes: dict[int, int]) -> int:
    """Returns how many values a node stands for, and refuses too many or a repeated key."""
    if depth > MAX_DEPTH:
        raise Refused(f"it is nested over {MAX_DEPTH} deep, or an alias contains itself")
    if id(node) not in sizes:
        sizes[id(node)] = 1 + sum(_check_size(each, depth + 1, sizes) for each in _children(node))
    if sizes[id(node)] > MAX_VALUES:
        raise Refused(f"with its aliases written out it has over {MAX_VALUES:,} values")
    return sizes[id(node)]


def _children(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Refused(
                    f"line {key.start_mark.line + 1}: put a value that starts with {{ in quotes"
                )
            if key.value in seen:
                raise Refused(
                    f"line {key.start_mark.line + 1}: {key.value} is there twice; rename one"
                )
            seen.add(key.value)
            yield value


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
