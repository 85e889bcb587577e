"""The config as a run directory keeps it: paths absolute, credentials masked, `${...}` as typed."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.quoting import uninterpolated
from runner.config.secrets import masked_value
from runner.inputs.input import Input
from runner.plugins.keys import Key

_INTERPOLATION = re.compile(r"(?<!\\)\$\{")


def stored_config(config: DictConfig, keys: Mapping[str, Key]) -> dict[str, Any]:
    stored: Any = OmegaConf.to_container(config, resolve=False)
    for name, value in flattened(stored, keys):
        if name in keys and keys[name].holds(Input, Path) and not keys[name].holds(str):
            *groups, last = name.split(".")
            holder = stored
            for group in groups:
                holder = holder[group]
            holder[last] = _anchored(value, keys[name])
    return dict(masked_value("", stored, keys))


def flattened(
    config: Mapping[str, Any], keys: Mapping[str, Key], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """The value of each key, under its dotted name."""
    for name, value in config.items():
        if isinstance(value, Mapping) and prefix + name not in keys:
            yield from flattened(value, keys, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def absolute(path: str | Path) -> Path:
    """Links are not followed: a virtual environment's `python` must stay what it is."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _anchored(value: Any, key: Key) -> Any:
    if isinstance(value, list):
        return [_anchored(item, key) for item in value]
    if not isinstance(value, str) or _INTERPOLATION.search(value):
        return value
    text = OmegaConf.create({"text": value}).text
    return uninterpolated("::".join(Input(text).specs) if key.holds(Input) else str(absolute(text)))
