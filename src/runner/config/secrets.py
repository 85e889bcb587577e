"""Tells which settings are credentials, and masks them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pydantic import SecretStr

from runner.config.arguments import name_of
from runner.masking import MASK, is_credential_key, mask, mask_words, names_credential
from runner.plugins.fields import REQUIRED, Key
from runner.plugins.keys import key_for, values_of
from runner.storage.record import Record


def secrets_in(settings: object, keys: Mapping[str, Key]) -> frozenset[str]:
    """Returns the words to strike from every log line and message."""
    secrets = set()
    for name, value in values_of(settings):
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if isinstance(text, str) and _is_secret(name, text, keys):
            # A server may echo the token without its "Bearer".
            secrets |= {text, text.rpartition(" ")[2]}
    return frozenset(secrets)


def secret_words(words: Sequence[str]) -> frozenset[str]:
    """Returns the credentials in a command: what follows a flag such as `--api-key`."""
    pairs = [*pairwise(words), *(word.split("=", 1) for word in words if "=" in word)]
    given = ((flag, value) for flag, value in pairs if re.fullmatch(r"[-+]*[\w.-]+", flag))
    flagged = (value for flag, value in given if is_credential_key(flag.lstrip("-+")))
    # Such as the password of `-u user:password`, which is one only after that option.
    masked = zip(words, mask_words(words), strict=True)
    passwords = (w.partition(":")[2].strip() for w, m in masked if m != w and mask(w) == w)
    secrets = [*flagged, *passwords]
    return frozenset(value for value in secrets if value and not re.match(r"-|\$?\{", value))


def masked_words(words: Sequence[str]) -> list[str]:
    secrets = secret_words(words)
    return [MASK if word in secrets else word for word in mask_words(words, secrets)]


def struck(value: Any, secrets: Collection[str]) -> Any:
    """Returns a plain value without these credentials, under whatever names they stand."""
    if isinstance(value, Mapping):
        return {name: struck(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [struck(item, secrets) for item in value]
    return mask(value, secrets) if secrets and isinstance(value, str) else value


def masked_record(record: Record, secrets: Collection[str]) -> Record:
    """Returns a record fit to store. Its settings have been masked by their keys already."""
    program: Any = record.program and dict(record.program)
    for name in ("words", "added", "overrides") if program else ():
        program |= {name: struck(masked_words(program[name]), secrets)} if name in program else {}
    return replace(
        record,
        error=record.error and mask(record.error, secrets),
        warnings=[mask(each, secrets) for each in record.warnings],
        command=struck(masked_words(record.command), secrets),
        program=program,
        settings=struck(record.settings, secrets) if program else record.settings,
        inputs={k: v | {"spec": list(map(mask, v["spec"]))} for k, v in record.inputs.items()},
    )


def masked_value(name: str, value: Any, keys: Mapping[str, Key]) -> Any:
    """Returns a plain value, or a whole config under the name "", fit to store or show."""
    if isinstance(value, Mapping):
        return {k: masked_value(f"{name}.{k}".lstrip("."), v, keys) for k, v in value.items()}
    if isinstance(value, list):
        return [masked_value(name, item, keys) for item in value]
    if value is not None and _is_secret(name, value, keys) and not _is_reference(str(value)):
        return MASK
    return mask(value) if isinstance(value, str) else value


def masked_arguments(arguments: Iterable[str], keys: Mapping[str, Key]) -> list[str]:
    masked = []
    for argument in arguments:
        typed, _, value = argument.partition("=")
        inline_mapping = value.startswith("{") and names_credential(value)
        is_plain = value in ("", "null", "true", "false") or " " in typed
        hidden = inline_mapping or masked_value(name_of(argument), value, keys) == MASK
        masked.append(f"{typed}={MASK}" if hidden and not is_plain else mask(argument))
    return masked


def _is_reference(text: str) -> bool:
    """Says whether a text takes its secret from the environment, with none to fall back on."""
    return "${oc.env:" in text and not re.search(r"\$\{oc\.env:\w+, *['\"]?[\w-]{6}", text)


def _is_secret(name: str, value: object, keys: Mapping[str, Key]) -> bool:
    key = key_for(name, keys)
    if key is None and name.startswith("hydra."):
        return names_credential(name.rpartition(".")[2])
    if key and ("secret" in key.kinds or names_credential(name.removeprefix(key.name))):
        return True
    is_text = isinstance(value, str) and value not in ("", REQUIRED)
    may_be_text = key is None or (key.kinds & {"text", "any"} and not key.choices)
    return bool(is_text and may_be_text and is_credential_key(re.sub(r"\.\d+$", "", name)))
