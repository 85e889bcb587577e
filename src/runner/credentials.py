"""Tells a credential from an ordinary setting, by its name and its value. The guest uses it too."""

from __future__ import annotations

import os
import re
from enum import Enum, auto
from functools import lru_cache

ISSUED = re.compile(
    r"(?<![\w-])(?:(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|sk-(?=[\w-]*[A-Z])[\w-]{32,}|xox[abprs]-\d[\w-]{20,}|AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}\b)"
)
"""The tokens that services hand out, by the prefixes that they give them to be recognised by."""
ISSUED_PREFIXES = (
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
    *("sk-", "xox", "AIza", "AKIA", "ASIA"),
)
"""Each match of `ISSUED` starts with one of these, which are quicker to search for."""

_HOLDERS = (
    r"access|account|admin|anthropic|api|app|auth|aws|azure|bearer|bot|client|cohere|comet|db"
    r"|gemini|gh|github|gitlab|groq|hf|hub|huggingface|kaggle|license|master|mistral|mlflow|my"
    r"|neptune|oauth|openai|private|refresh|secret|security|service|session|slack|smtp"
    r"|subscription|wandb"
)
_CREDENTIAL = re.compile(
    r"passw(?:or)?ds?$|(?:^|_)(?:secrets?|pwd|pw|passphrase|credentials?|cookies?|auth"
    rf"|authorization|bearer|access_key_id|webhook(?:_url)?|(?:{_HOLDERS})_?(?:token|keys?|pass|pat))$"
    r"|^pass$"
)
_VOCABULARY = re.compile(
    r"(?:^|_)(?:blank|bos|class|cls|end|eo[dst]|image|instance|mask|modifier|pad|padding|per"
    r"|placeholder|sep|sos|special|start|stop|trigger|unk|unknown)_token$"
    r"|(?:^|_)(?:cache|data|dataset|gpg|hash|object|partition|public|run|s3|sort)_key$"
)
_SWITCH = re.compile(r"(?:disable|enable|has|is|no|skip|with|without)_")
_GROUPS = ("secrets", "passwords", "api_keys")
_NO_VALUES = re.compile(r"(?i)[.?*]*|[01]|true|false|yes|no|none|null|basic|bearer")
_MARK = re.compile(r"[<\[][^<>\[\]]{1,40}[>\]]")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]*[A-Za-z0-9]{20}[\w+/=-]*")
_REFERENCE = re.compile(
    r"\$\{oc\.env:(?!\w+, *['\"]?(?!null\b)[\w-]{4})"
    r"|(?:^|[ :])\$(?:[A-Z_][A-Z0-9_]*|\{[\w.]+\})$|(?:^| )\{[\w.-]+\}$"
)


class _Name(Enum):
    ORDINARY = auto()
    CREDENTIAL = auto()
    TOKEN = auto()
    """Such as `prefix_token`, which may be a word of a vocabulary."""
    KEY = auto()
    """Such as `label_key`, which usually picks something out of a mapping."""


def is_credential(name: str, value: object) -> bool:
    """Says whether a setting, flag, header or variable with this value holds a credential.

    `hf_token`, `db.pwd` and `wandb.key` do, and `max_tokens`, `pad_token` and `token_file` don't.
    Any other `..._token` does unless it holds words, and any other `..._key` if it looks random.
    """
    if (kind := _kind_of(name)) is _Name.ORDINARY or not isinstance(value, (str, int, float)):
        return False
    text = str(value)
    is_file = text.startswith(("/", "~", "./", "../")) and os.path.exists(os.path.expanduser(text))
    if _NO_VALUES.fullmatch(text) or is_file:
        return False
    if kind is _Name.KEY:
        return bool(_RANDOM.fullmatch(text[:200]))
    return kind is _Name.CREDENTIAL or not is_words(text)


def is_words(text: str) -> bool:
    """Says whether a text is made of words, small numbers and marks such as `<eos>`."""
    parts = re.findall(r"[^\W_]+", _MARK.sub(" ", text))
    return all(len(each) <= (12 if each.isalpha() else 7 * each.isdigit()) for each in parts)


def is_reference(text: str) -> bool:
    """Says whether a text only tells where a secret is to be found, which `rerun` needs."""
    return bool(_REFERENCE.search(text))


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Name:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.lstrip("-+~")).lower()
    *groups, last = re.sub(r"(?:[._]\d+|_read|_write)$", "", spaced).split(".")
    group = "".join(groups[-1:])
    if _VOCABULARY.search(whole := f"{group}_{last}") or _SWITCH.match(last):
        return _Name.ORDINARY
    is_named = last == "token" or _CREDENTIAL.search(last) or _CREDENTIAL.search(whole)
    if is_named or group in _GROUPS:
        return _Name.CREDENTIAL
    ending = last.rpartition("_")[2]
    return {"token": _Name.TOKEN, "key": _Name.KEY}.get(ending, _Name.ORDINARY)
