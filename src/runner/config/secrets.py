"""Which settings are credentials."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import SecretStr

from runner.config.quoting import name_of
from runner.masking import MASK, mask, names_credential
from runner.plugins.keys import Key, key_for, values_of
from runner.task.settings import Config


def secrets_in(settings: Config, keys: Mapping[str, Key]) -> frozenset[str]:
    """The words to strike from every log line and message."""
    secrets = set()
    for name, value in values_of(settings):
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if isinstance(text, str) and is_secret(name, keys):
            # A server may echo the token without its "Bearer".
            secrets |= {text, text.rpartition(" ")[2]}
    return frozenset(secrets)


def masked_value(name: str, value: Any, keys: Mapping[str, Key]) -> Any:
    """A plain value, or a whole config under the name "", fit to store or show."""
    if isinstance(value, Mapping):
        return {k: masked_value(f"{name}.{k}".lstrip("."), v, keys) for k, v in value.items()}
    if isinstance(value, list):
        return [masked_value(name, item, keys) for item in value]
    if value is not None and is_secret(name, keys) and "${oc.env:" not in str(value):
        return MASK
    return mask(value) if isinstance(value, str) else value


def masked_command(arguments: Iterable[str], keys: Mapping[str, Key]) -> list[str]:
    command = []
    for argument in arguments:
        typed, _, value = argument.partition("=")
        name = name_of(argument)
        inline_mapping = value.startswith("{") and names_credential(value)
        hidden = value and (inline_mapping or masked_value(name, value, keys) == MASK)
        command.append(f"{typed}={MASK}" if hidden else mask(argument))
    return command


def is_secret(name: str, keys: Mapping[str, Key]) -> bool:
    key = key_for(name, keys)
    if key is None:
        return name.startswith("hydra.") and names_credential(name.rpartition(".")[2])
    return key.holds(SecretStr) or names_credential(name.removeprefix(key.name))
