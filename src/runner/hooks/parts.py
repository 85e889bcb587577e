"""The parts that plugins add by name: engines, inputs, layouts, protocols and curve readers."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from runner.errors import Refused, describe, nearest
from runner.hooks.entry_points import Hooks, Problem, package_of
from runner.hooks.specs import PART_HOOKS
from runner.libraries.installed import DISTRIBUTION
from runner.terminal import warn


@dataclass(frozen=True)
class Part:
    """One thing that a plugin adds. Nothing is imported for it until it is loaded."""

    name: str
    package: str
    _given: Any = field(repr=False)

    def load(self) -> Any:
        """Returns the part itself, or raises `Refused` with the reason why it can't be used."""
        try:
            return resolve_name(self._given) if isinstance(self._given, str) else self._given
        except Refused:
            raise
        except (Exception, SystemExit) as error:
            reason = describe(error)
            raise Refused(f"{self.name} of {self.package} can't be used: {reason}") from error


def parts(hook: str) -> list[Part]:
    """Returns what the plugins add through a hook. Another's part replaces ours of that name."""
    return list(_installed(hook, *sys.path)[0])


def load_part(hook: str, name: str, otherwise: str = "") -> Any:
    """Returns the one part of that name. `otherwise` is advice for when there is none."""
    (found, problems), noun = _installed(hook, *sys.path), PART_HOOKS[hook]
    named = [each for each in found if each.name == name]
    if not named:
        known = sorted({each.name for each in found})
        advice = f"{nearest(name, known, '')} there are {', '.join(known)}{otherwise}".lstrip()
        broken = "".join(f"\n{each.reason}" for each in problems)
        raise Refused(f"there is no {noun} {name!r}; {advice}{broken}")
    if named[1:]:
        packages = " and ".join(sorted(each.package for each in named))
        raise Refused(f"{packages} both add the {noun} {name}; uninstall one")
    return named[0].load()


def declared_parts(hooks: Hooks, hook: str) -> tuple[list[Part], list[Problem]]:
    """Calls the hook. A plugin that fails in it keeps all that it adds through any other."""
    packages: dict[tuple[str, int], str] = {}
    read: dict[int, tuple[object, list[tuple[str, Any]]]] = {}  # An answer may be a generator.

    def check(plugin: str, answers: Any) -> None:
        for answer in answers:
            if id(answer) not in read:
                read[id(answer)] = answer, _named(answer)
            for name, given in read[id(answer)][1]:
                packages.setdefault((name, id(given)), package_of(hooks.entries[plugin]))

    answers, errors = hooks.call(hook, check)
    named = (pair for answer in reversed(answers) for pair in read[id(answer)][1])
    found = [Part(name, packages[name, id(given)], given) for name, given in named]
    replaced = {each.name for each in found if each.package != DISTRIBUTION}
    failed = ((hooks.entries[plugin], describe(error)) for plugin, error in errors.items())
    return (
        [each for each in found if each.package != DISTRIBUTION or each.name not in replaced],
        [Problem(e.name, f"{hook} of {package_of(e)} failed: {why}") for e, why in failed],
    )


@lru_cache(maxsize=16)
def _installed(hook: str, *_path: str) -> tuple[Sequence[Part], Sequence[Problem]]:
    found, problems = declared_parts(hooks := _hooks_on(*_path), hook)
    for problem in problems:
        warn(problem.reason)
    return found, hooks.problems


@lru_cache(maxsize=1)
def _hooks_on(*_path: str) -> Hooks:
    return Hooks()


def _named(answer: Any) -> list[tuple[str, Any]]:
    named: list[tuple[Any, Any]] = [(None, answer)]
    if isinstance(answer, Mapping):
        named = list(answer.items())
    elif isinstance(answer, Iterable):
        named = [(getattr(each, "name", None), each) for each in answer]
    if not all(isinstance(name, str) for name, _ in named):
        raise Refused('it must return each part by its name, as in {"name": "module:Class"}')
    return named
