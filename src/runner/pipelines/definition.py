"""A pipeline as plain data: its file, read and checked, apart from what runs it."""

import copy
import graphlib
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from runner.config.arguments import merge_overrides, name_of, parent_of
from runner.config.hydra_internals import config_errors
from runner.config.quoting import escape_interpolation, is_path
from runner.config.stored import flattened
from runner.errors import Refused, nearest
from runner.pipelines.document import read_document
from runner.pipelines.values import (
    YAML_NULL,
    Written,
    as_typed,
    as_word,
    each_text,
    each_value,
    for_system,
    from_argument,
)
from runner.plugins.fields import REQUIRED
from runner.plugins.keys import PREFIX, values_of
from runner.scripts.program import is_program
from runner.task.settings import RunSettings
from runner.terminal import warn

MAX_STEPS = 1000

RUN_KEYS = "runner's keys"
"""Where the content has those of runner's keys that stand above `steps:`."""

REFERENCE = re.compile(r"\$\{step:\s*([^${}]*?)\s*\}")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_OWN_WORD = re.compile(r"(?i)(timeout|early_stop|remote)=([\d.]+|true|false)")
"""Words that a file may keep for its steps to read, with a value that runner's key can't have."""
_STEP_KEYS = ("task", "command", "deps")
"""What a step has besides its task's keys. A plain script's `args` are taken out of those later."""
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&", "#"}
# A quoted or escaped part, a break after which the command goes on, or one before another command.
_LINE_BREAK = re.compile(
    r"""('[^']*'|"(?:[^"\\]|\\.)*")|(\\[ \t]*\n|(?<=\s)\\[ \t]+|\n(?=[ \t]+-))|\\.|(\n)""",
    re.DOTALL,
)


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

    after: tuple[str, ...] = ()
    """The steps whose files it reads in the project: its `needs`, and those that it was seen to."""

    @cached_property
    def needs(self) -> list[str]:
        texts = values_of([self.task, self.command, self.values, self.deps])
        named = (name for _, text in texts for name in REFERENCE.findall(str(text)))
        return list(dict.fromkeys([*named, *self.after]))

    @property
    def is_plugin(self) -> bool:
        return self.task is not None and not is_program(self.task)

    @property
    def script_arguments(self) -> list[str]:
        """Its `args`, which are the words after a plain script."""
        given = self.values.get("args") or []
        words = given if isinstance(given, list) else _words(self.name, as_word(given))
        return [for_system(as_word(word)) for word in words]

    def arguments(self, runs: Mapping[str, str]) -> list[str]:
        """Returns its keys as they would be typed, given the directory of each step it needs."""
        escaped = {name: escape_interpolation(path) for name, path in runs.items()}
        values = each_text(self.values, lambda text: with_runs(text, escaped))
        given = [
            name if name[:1] == "~" and _is_nothing(value) else f"{name}={as_typed(value)}"
            for name, value in values.items()
        ]
        return merge_overrides(given, self.typed)

    def refuse_missing(self) -> None:
        typed = set(map(name_of, self.typed))
        given = {"task": self.task, "command": self.command, "deps": self.deps, **self.values}
        for key, value in given.items():
            is_missing = any(each == REQUIRED for _, each in values_of(value))
            if is_missing and key[:1] != "~" and (name := name_of(key)) not in typed:
                fix = f"write one, or null, or add {self.name}.{name}=..."
                raise Refused(f"step {self.name}: {name} is missing a value; {fix}")


def with_runs(text: str, runs: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda match: runs.get(match[1], match[0]), text)


def read_file(file: Path) -> dict[str, Any]:
    """Returns the file's content, with each step's keys dotted and its command split into words."""
    content, aliased = read_document(file)
    if not isinstance(content, dict) or not isinstance(content.get("steps"), dict):
        keys = map(str, content if isinstance(content, dict) else ())
        near = nearest("steps", keys, "").replace("did you mean", "it has").rstrip("?")
        raise Refused(f"it needs `steps:`, with a name and keys for each step{near and '; '}{near}")
    steps = content["steps"]
    if not 0 < len(steps) <= MAX_STEPS:
        raise Refused(f"a pipeline has 1 to {MAX_STEPS:,} steps, and this has {len(steps):,}")
    own = {name: value for name, value in content.items() if name != "steps"}
    ours = _take_run_keys(own, aliased | _names_referred_to(content))
    steps = {name: _step_keys(name, steps[name], own) for name in steps}
    return {**own, RUN_KEYS: ours, "steps": steps}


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
            if (key in (*_STEP_KEYS, "args") and not prefix) or "${" in override:
                value = from_argument(override)
                keys = _step_keys(step, {**content["steps"][step], prefix + key: value}, {})
                content["steps"][step] = keys
            else:
                typed[step].append(prefix + override.removeprefix(f"{prefix}{step}."))
        elif name in own or (prefix.startswith("+") and step not in (*typed, "steps")):
            holder, last = (content, name) if name in content else parent_of(name, content)
            holder[last] = from_argument(override)
        else:
            known = [*own, *(f"{each}.{key}" for each in typed if key)]
            known += [f"{each}.{k}" for each, keys in content["steps"].items() for k in keys]
            advice = nearest(
                name, known, f"a step's key is STEP.KEY; the steps are {', '.join(typed)}"
            )
            raise Refused(f"there is no key {name!r}; {advice}")
    return content, typed


def own_keys(content: Mapping[str, Any]) -> dict[str, Any]:
    return dict(flattened({k: v for k, v in content.items() if k not in ("steps", RUN_KEYS)}, {}))


def resolve(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the content with every `${...}` filled in, except `${step:NAME}`."""
    for name, value in {**content[RUN_KEYS], **own_keys(content)}.items():
        if any(each == REQUIRED for _, each in values_of(value)):
            raise Refused(f"it needs {name}; add {name}=...")
    if "${" not in REFERENCE.sub("", repr(content)):
        return content
    kept = each_text(content, lambda text: REFERENCE.sub(r"\\\g<0>", text))
    with config_errors():
        resolved: Any = OmegaConf.to_container(
            OmegaConf.create(kept, flags={"allow_objects": True}), resolve=True
        )
    return dict(resolved)


def steps_of(content: dict[str, Any], typed: Mapping[str, Sequence[str]]) -> dict[str, Step]:
    """Returns the steps of resolved content, each after those that it needs."""
    steps = {name: _step(name, keys, typed[name]) for name, keys in content["steps"].items()}
    steps = {name: _with_needs(step, steps) for name, step in steps.items()}
    for step in steps.values():
        for needed in filter(lambda name: name not in steps, step.needs):
            advice = nearest(needed, steps, f"the steps are {', '.join(steps)}")
            raise Refused(f"step {step.name}: there is no step {needed!r}; {advice}")
    return in_order(steps)


def in_order(steps: Mapping[str, Step]) -> dict[str, Step]:
    """Returns the steps in their own order, as far as each then comes after those that it needs."""
    order = graphlib.TopologicalSorter({name: each.needs for name, each in steps.items()})
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise Refused(f"the steps form a cycle: {cycle}; remove a ${{step:...}}") from None
    places, ready, ordered = {name: n for n, name in enumerate(steps)}, list[str](), {}
    while ready := sorted([*ready, *order.get_ready()], key=places.__getitem__):
        order.done(name := ready.pop(0))
        ordered[name] = steps[name]
    return ordered


def _with_needs(step: Step, steps: Collection[str]) -> Step:
    """Takes `needs` out of a step's keys, unless it names no step and so is the task's own."""
    given = step.values.get("needs")
    names = [as_word(each) for _, each in values_of(given)] if given else []
    is_ours = any(nearest(name, steps, "") for name in names)
    is_ours |= step.task is None and "{needs}" not in " ".join(step.command)
    if isinstance(given, dict) or not (is_ours and "needs" in step.values):
        return step
    values = {key: value for key, value in step.values.items() if key != "needs"}
    return replace(step, values=values, after=tuple(names))


def up_to(last: str, steps: Mapping[str, Step]) -> dict[str, Step]:
    """Returns one step and all that it needs."""
    if last not in steps:
        advice = nearest(last, steps, f"the steps are {', '.join(steps)}")
        raise Refused(f"until: there is no step {last!r}; {advice}")
    wanted = {last}
    for step in reversed(list(steps.values())):
        wanted.update(step.needs if step.name in wanted else ())
    return {name: step for name, step in steps.items() if name in wanted}


def _take_run_keys(own: dict[str, Any], used: set[str]) -> dict[str, Any]:
    """Takes runner's keys out of those above `steps:`. One that the file uses is its own."""
    group = own.get(PREFIX[:-1])
    if isinstance(group, dict) and PREFIX[:-1] not in used:
        own |= {PREFIX + name: value for name, value in own.pop(PREFIX[:-1]).items()}
    names = [
        name
        for name, value in own.items()
        if name.removeprefix(PREFIX) in RunSettings.model_fields
        and not (name in used or isinstance(value, dict) or _OWN_WORD.fullmatch(f"{name}={value}"))
    ]
    for name in own.keys() - used - {*names}:
        _check_is_no_gate(name, own[name])
    for name in (each for each in own if each.startswith(PREFIX) and each not in names):
        advice = nearest(name, [PREFIX + each for each in RunSettings.model_fields], "remove it")
        raise Refused(f"there is no key {name!r}; {advice}")
    return {name.removeprefix(PREFIX): own.pop(name) for name in names}


def _check_is_no_gate(name: str, value: Any) -> None:
    """A condition that nothing reads would let a pipeline pass."""
    if re.search(r"[<>]|==", str(value)) and nearest(name.lower(), ["require"], ""):
        advice = "a gate is written `require: [STEP.accuracy>=0.9]`"
        if name == "require":
            raise Refused(f"require can't be a mapping; {advice}")
        warn(f"nothing uses the key {name}; {advice}")


def _names_referred_to(content: dict[str, Any]) -> set[str]:
    """Returns the top keys that any `${...}` starts from."""
    texts = "\n".join(str(value) for _, value in values_of(content))
    return {*re.findall(r"(?<!\\)\$\{\s*(?:oc\.select:\s*)?(?:\.\.+)?([\w-]+)\s*[.,\[}]", texts)}


def _step(name: str, keys: Mapping[str, Any], typed: Sequence[str]) -> Step:
    task = keys.get("task")
    if task is not None and not isinstance(task, str):
        raise Refused(f"step {name}: its task must be a name or a script")

    def as_given(value: Any) -> Any:
        if task is None and isinstance(value, Written) and value.text == YAML_NULL:
            return YAML_NULL  # which to a command is the home folder
        # Python code takes any text, but a path must be in the file system's encoding.
        is_argument = isinstance(value, str) and (
            task is None or REFERENCE.search(value) or _starts_in_folder(for_system(value))
        )
        return for_system(value) if is_argument else value

    values = each_value({k: v for k, v in keys.items() if k not in _STEP_KEYS}, as_given)
    command = tuple(for_system(as_word(word)) for word in keys.get("command", ()))
    deps = tuple(for_system(as_word(each)) for _, each in values_of(keys.get("deps", ())))
    return Step(name, task and for_system(task), command, values, tuple(typed), deps)


def _is_nothing(value: Any) -> bool:
    return value == REQUIRED or as_typed(value) == "null"


def _starts_in_folder(text: str) -> bool:
    return is_path(text) or ("/" in text and is_path(text.partition("/")[0] or "/"))


def _step_keys(name: object, given: object, own: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in ("hydra", "runner"):
        raise Refused(f"a step can't be named {name!r}; use letters, digits, _ and -")
    if name in own:
        raise Refused(f"{name} is both a key and a step; rename one")
    keys = dict(flattened(given, {})) if isinstance(given, dict) else {}
    if ("task" in keys) == ("command" in keys) or not (keys.get("task") or keys.get("command")):
        raise Refused(f"step {name}: give it either `task:` or `command:`")
    if isinstance(command := keys.get("command", []), str | Written):
        keys["command"] = _words(name, str(command))
    elif not isinstance(command, list):
        raise Refused(f"step {name}: its command must be a line or a list of words")
    elif any(isinstance(word, dict) for word in command):
        raise Refused(f"step {name}: a word of its command is a mapping; put it in quotes")
    if not isinstance(deps := keys.get("deps", []), list):
        keys["deps"] = [] if _is_nothing(deps) else [deps]
    return keys


def _words(step: str, command: str) -> list[str]:
    def joined(found: re.Match[str]) -> str:
        if found[3]:
            fix = "end a line with \\ to carry it on, or put several commands in sh -c '...'"
            raise Refused(f"step {step}: its command has several lines; {fix}")
        return " " * (not found[2].startswith("\\")) if found[2] else found[0]

    command = _LINE_BREAK.sub(joined, command.strip())
    try:
        words, unquoted = shlex.split(command), shlex.split(command, posix=False)
    except ValueError as error:
        raise Refused(f"step {step}: can't read its command: {str(error).lower()}") from None
    for word in _SHELL_WORDS.intersection(unquoted):
        raise Refused(
            f"step {step}: a command has no shell for {word}; use sh -c '...' or a script"
        )
    if not words:
        raise Refused(f"step {step}: its command is empty")
    return words
