"""The config as a run directory keeps it: paths absolute, and `${...}` as typed."""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from runner.config.arguments import parent_of
from runner.config.quoting import escape_interpolation
from runner.inputs.input import Input
from runner.overlay import in_project
from runner.plugins.fields import Key

_READS_AS_ANOTHER_TYPE = re.compile(
    r"(?i)[yn]|[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)(e[-+]?\d+)?|[-+]?(inf|nan)"
)
_INTERPOLATION = re.compile(r"(?<!\\)\$\{")


def stored_config(unresolved: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, Any]:
    stored = copy.deepcopy(dict(unresolved))
    for name, value in flattened(stored, keys):
        key = keys.get(name)
        kinds = (key.kinds if isinstance(value, list) else key.single_kinds) if key else set()
        if key and kinds & {"input", "path"} and "text" not in kinds:
            holder, last = parent_of(name, stored)
            holder[last] = _anchored(value, key)
    return stored


def flattened(
    config: Mapping[str, Any], keys: Mapping[str, Key], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yields the value of each key, under its dotted name."""
    for name, value in config.items():
        if isinstance(value, Mapping) and value and f"{prefix}{name}" not in keys:
            yield from flattened(value, keys, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def absolute(path: str | Path) -> Path:
    """Makes a path absolute without following links: a virtual environment's `python` is one."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _anchored(value: Any, key: Key) -> Any:
    if isinstance(value, list):
        return [_anchored(item, key) for item in value]
    if not isinstance(value, str) or _INTERPOLATION.search(value):
        return value
    text = value
    if "${" in value:
        from omegaconf import OmegaConf

        text = OmegaConf.create({"text": value}).text
    anchored = "::".join(Input(text).specs) if "input" in key.kinds else str(absolute(text))
    return escape_interpolation(in_project(anchored))


def as_yaml(config: Mapping[str, Any]) -> str:
    """Returns the text that OmegaConf would, which takes five times as long to import."""
    return yaml.dump(config, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str | os.PathLike):
            style = "'" if _READS_AS_ANOTHER_TYPE.fullmatch(str(data)) else None
            return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)
        return super().represent_data(data)
