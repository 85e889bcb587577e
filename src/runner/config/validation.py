"""Checks a config's values against the task's settings and runner's."""

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from runner.config.arguments import parent_of
from runner.credentials import is_credential
from runner.errors import BadValue, Refused, describe, nearest
from runner.plugins.fields import REQUIRED, Key
from runner.plugins.keys import PREFIX, key_for, values_of
from runner.task.settings import RunSettings

M = TypeVar("M", bound=BaseModel)


def refuse_missing(task: str, values: Mapping[str, Any], keys: Mapping[str, Key]) -> None:
    for name, value in values_of(values):
        if value == REQUIRED:
            help_ = f" ({keys[name].help.rstrip('.')})" if name in keys and keys[name].help else ""
            raise Refused(f"{task} needs {name}{help_}; add {name}=...")


def split_settings(
    values: dict[str, Any], keys: Mapping[str, Key]
) -> tuple[dict[str, Any], RunSettings]:
    """Returns the task's own values, and runner's settings, validated."""
    own, ours = copy.deepcopy(values), {}
    for key in keys.values():
        if key.run_setting:
            holder, last = parent_of(key.name, own)
            if last in holder:
                ours[key.run_setting] = holder[last] if key.own else holder.pop(last)
    if own.get(PREFIX[:-1]) == {} and PREFIX[:-1] not in keys:
        del own[PREFIX[:-1]]
    run_keys = {key.run_setting: key for key in keys.values() if key.run_setting}
    return own, validate(RunSettings, ours, run_keys)


def validate(model: type[M], values: object, keys: Mapping[str, Key], context: object = None) -> M:
    """Returns the settings, or raises `Refused` with a line for each key that is wrong."""
    try:
        return model.model_validate(values, context=context)
    except ValidationError as invalid:
        # A union reports once for each of its members; the first is enough.
        complaints: dict[str, str] = {}
        for error in invalid.errors():
            name = ".".join(map(str, error["loc"]))
            key = key_for(name, keys)
            complaints.setdefault(key.name if key else name, _complaint(name, key, error, keys))
        given = (error["input"] for error in invalid.errors())
        raise BadValue("\n".join(complaints.values()), *given) from None
    except Exception as error:
        message = f"the task's check of its settings failed: {describe(error)}"
        raise BadValue(message, values) from error


def _complaint(name: str, key: Key | None, error: ErrorDetails, keys: Mapping[str, Key]) -> str:
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"there is no key {name!r}; {_advice(name, error['input'], keys)}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if key is None:
        return f"{name}: {message}" if name and error["type"] != "value_error" else message
    if error["type"] == "string_type" and isinstance(error["input"], int | float):
        message += "; put it in quotes"
    if error["type"] == "missing":
        return f"{name} is missing; give {key.name} in full"
    given = values_of(error["input"], f"{name}.")
    is_secret = "secret" in key.kinds or any(is_credential(*each) for each in given)
    shown = "that" if is_secret and not key.choices else repr(error["input"])
    return f"{key.name} can't be {shown}: {message}"


def _advice(name: str, value: object, keys: Mapping[str, Key]) -> str:
    if name in keys:
        return "in YAML, nest its parts instead of joining them with dots"
    if isinstance(value, dict) and {key.partition(".")[0] for key in keys} & value.keys():
        return f"if it is a preset, start the file in {name}/ with `# @package _global_`"
    return nearest(name, keys, "remove it")
