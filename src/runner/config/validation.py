"""Checks a composed config against the task's settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from runner.config.composer import config_errors
from runner.config.secrets import masked_value
from runner.errors import Refused, describe, nearest
from runner.plugins.keys import REQUIRED, Key, key_for, keys_of, values_of
from runner.task.declaration import Task
from runner.task.settings import Config, RunSettings

C = TypeVar("C", bound=Config)


def validate(task: Task, config: DictConfig) -> tuple[Config, RunSettings]:
    """The task's own settings, and those that every run has."""
    keys = keys_of(task)
    with config_errors():
        values: Any = OmegaConf.to_container(config, resolve=True)
    del values["task"]
    for name, value in values_of(values):
        if value == REQUIRED:
            help_ = f" ({keys[name].help.rstrip('.')})" if name in keys and keys[name].help else ""
            raise Refused(f"{task.name} needs {name}{help_}; add {name}=...")

    shared = {name: values[name] for name in RunSettings.model_fields if name in values}
    run_settings = _validated(RunSettings, shared, keys, context=None)
    unseen = shared.keys() - task.settings.model_fields.keys()
    own = {name: value for name, value in values.items() if name not in unseen}
    return _validated(task.settings, own, keys, context=run_settings), run_settings


def _validated(model: type[C], values: object, keys: Mapping[str, Key], context: object) -> C:
    try:
        return model.model_validate(values, context=context)
    except ValidationError as invalid:
        # A union reports once for each of its members; the first is enough.
        complaints: dict[str, str] = {}
        for error in invalid.errors():
            name = ".".join(map(str, error["loc"]))
            key = key_for(name, keys)
            complaints.setdefault(key.name if key else name, _complaint(name, key, error, keys))
        raise Refused("\n".join(complaints.values())) from None
    except Exception as error:
        raise Refused(f"the task's check of its settings failed: {describe(error)}") from error


def _complaint(name: str, key: Key | None, error: ErrorDetails, keys: Mapping[str, Key]) -> str:
    if error["type"] == "extra_forbidden":
        return f"there is no key {name!r}; {_advice(name, error['input'], keys)}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if key is None:
        return f"{name}: {message}" if name and error["type"] != "value_error" else message
    if error["type"] == "string_type" and isinstance(error["input"], int | float):
        message += "; put it in quotes"
    if error["type"] == "missing":
        return f"{name} is missing; give {key.name} in full"
    return f"{key.name} can't be {masked_value(name, error['input'], keys)!r}: {message}"


def _advice(name: str, value: object, keys: Mapping[str, Key]) -> str:
    if name in keys:
        return "in YAML, nest its parts instead of joining them with dots"
    if isinstance(value, dict) and {key.partition(".")[0] for key in keys} & value.keys():
        return f"if it is a preset, start the file in {name}/ with `# @package _global_`"
    return nearest(name, keys, "remove it")
