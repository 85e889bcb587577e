"""The config that a task has when nothing is given."""

from collections.abc import Mapping
from typing import Any

from runner.config.arguments import parent_of
from runner.config.quoting import escape_interpolation
from runner.plugins.fields import Key
from runner.storage.directory import default_outputs


def defaults_of(keys: Mapping[str, Key]) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for key in keys.values():
        if not key.in_absent_group:
            holder, last = parent_of(key.name, defaults)
            is_outputs = key.run_setting == "outputs"
            holder[last] = escape_interpolation(default_outputs()) if is_outputs else key.default
    for key in filter(lambda key: key.in_absent_group, keys.values()):
        holder, parts = defaults, key.name.split(".")
        while isinstance(holder.setdefault(parts[0], None), dict):
            holder = holder[parts.pop(0)]
    return defaults
