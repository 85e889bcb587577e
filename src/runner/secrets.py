"""The credentials of one run, and its settings and words without them. The guest uses it too."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Set

from .credentials import ISSUED, is_credential, is_reference
from .masking import MASK, credentials_in, mask, mask_words
from .variables import SECRET

_SHORTEST_GIVEN = 4
_PLAIN_WORD = re.compile(r"[a-z]{1,10}")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_ARGUMENT = re.compile(r"([-+~]{0,2}[A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_DOTTED = re.compile(r"[A-Za-z_][\w-]*(?:\.[\w-]+)+")
_HEADER = re.compile(r"(\w+(?:-\w+)+): +(.+)")
_VARIABLE = re.compile(r"""(?m)^[ \t]*(?:export +)?(\w+) *= *(?:"([^"\n]*)"|'([^'\n]*)'|(\S+))""")
_ENTRY = re.compile(r"""([\w.-]+)['"]? *: *['"]?([^\s'",{}]+)""")
_FALLBACK = re.compile(r"""\$\{oc\.env:(\w+), *['"]?([^'"${}]+)""")
_YAML_LINE = re.compile(r"""(?m)^([ -]*(?:([\w.-]+): |(\+*[\w.-]+)=)?)(['"]?)(.+)\4$""")


class Secrets(Set[str]):
    """The values to strike from logs and messages. It starts with those of the environment.

    Among settings, a short one or a plain word such as `postgres` is hidden only under its own
    name, since another setting may have it by chance, unless it is known to have been passed on.
    """

    def __init__(self, found: Iterable[str] = (), names: Iterable[str] = ()) -> None:
        """`names` are further settings and variables that are secret or, after a `-`, are not."""
        super().__init__(found)
        self.names = list(names)
        self.passed_on: set[str] = set()
        self.declared: dict[str, bool] = {}
        """Whether each of the task's keys is secret, where its type tells."""
        self.pass_on(value for name, value in os.environ.items() if name.startswith(SECRET))
        self.learn({name: value for name, value in os.environ.items() if name != "PWD"}, False)

    def pass_on(self, values: Iterable[str]) -> None:
        """Adds values that are secret under any name."""
        for value in values:
            self._add(value)
            self.passed_on.update([value] * (len(value) >= _SHORTEST_GIVEN))

    def learn(self, values: Any, by_form: bool = True) -> None:
        """Adds the credentials in nested settings, in which a list may be a command's words."""
        for name, value in _leaves(values, ""):
            text = str(value)
            if self._is_secret(name, value) and not text.startswith("${"):
                self.pass_on([text] * bool(self._is_named(name)))
                self._add(text)
            if by_form and isinstance(value, str):
                self.update(credentials_in(text), ISSUED.findall(text))
                for variable, fallback in _FALLBACK.findall(text):
                    if self._is_secret(name, fallback) or self._is_secret(variable, fallback):
                        self._add(fallback)

    def learn_variables(self, text: str) -> None:
        """Adds the credentials in the text of a `.env` file."""
        self.learn({name: "".join(value) for name, *value in _VARIABLE.findall(text)}, False)

    def learn_resolved(self, values: Any) -> None:
        """Learns from settings with `${...}` filled in. What is new there came from another key."""
        known = {*self, *os.environ.values()}
        self.learn(values)
        self.pass_on(self - known)

    def include(self, other: Secrets) -> None:
        self.update(other)
        self.passed_on |= other.passed_on
        self.declared.update(other.declared)
        self.names = list(dict.fromkeys([*self.names, *other.names]))

    def within(self, values: Any, written: Any) -> frozenset[str]:
        """Returns the secrets in settings, given how those read before `${...}` was filled in."""
        after, before = (
            "\n".join(str(v) for _, v in _leaves(each, "")) for each in (values, written)
        )
        found = (each for each in self if each in after)
        return frozenset(each for each in found if self._is_telling(each) or each not in before)

    def are_in(self, text: str) -> bool:
        """Says whether a file's text has one of them, other than by chance."""
        return self._struck(text) != text

    def variables(self) -> dict[str, str]:
        """Returns the environment that tells the code's processes what no name would."""
        return {f"{SECRET}{number}": each for number, each in enumerate(sorted(self.passed_on))}

    def text(self, text: str) -> str:
        """Masks a log line or a message."""
        return mask(text, self)

    def settings(self, value: Any, name: str = "") -> Any:
        """Masks nested settings, or the value of the one that is named."""
        if isinstance(value, Mapping):
            masked = {k: self.settings(v, f"{name}.{k}".lstrip(".")) for k, v in value.items()}
            # `-pSECRET` looks like a switch until the script's parser has spoken.
            switches = {k for k, v in value.items() if v is True and isinstance(k, str)}
            return {self._struck(k) if k in switches else k: v for k, v in masked.items()}
        if isinstance(value, list):
            items = self.words(value) if _are_words(value) else value
            return [self.settings(item, name) for item in items]
        if self._is_secret(name, value):
            return MASK
        if isinstance(value, str):
            return mask(self._struck(value))
        return MASK if type(value) in (int, float) and self._is_telling(str(value)) else value

    def words(self, words: Sequence[str]) -> list[str]:
        """Masks a command line."""
        masked = mask_words([self._struck(word) for word in words])
        for place, name, start, value in _named_words(words):
            if self._is_secret(name, _unquoted(value)):
                masked[place] = start + MASK
            elif self._is_named(name) is False:
                masked[place] = start + mask(self._struck(value))
        return masked

    def yaml(self, text: str) -> str:
        """Masks a config as Hydra prints it, so that it stays YAML."""

        def masked(line: re.Match[str]) -> str:
            start, name, value = line[1], line[2] or line[3], line[5]
            is_secret = name and value in self and is_credential(name, value)
            hidden = MASK if is_secret else mask(self._struck(value))
            if hidden == value:
                return line[0]
            quote = line[4] or "'" * (hidden.startswith(MASK) and not line[3])
            return (
                start + quote + (hidden.replace("'", "''") if quote != line[4] else hidden) + quote
            )

        return mask(_YAML_LINE.sub(masked, text))

    def _add(self, text: str) -> None:
        # A server may echo a token without its "Bearer", and code may print it escaped or by lines.
        parts = [line for line in text.splitlines() if len(line) >= 16 and "-----" not in line]
        parts += re.findall(r"(?i)^(?:bearer|basic|token) +(\S+)$", text)
        self.update([text, *parts, json.dumps(text)[1:-1], repr(text)[1:-1]])

    def _is_named(self, name: str) -> bool | None:
        """Returns what `names` says of a setting, of its group, or of the end of its name."""
        dotted = f".{name.lstrip('-+~')}.".replace("-", "_")
        for each in reversed(self.names):
            if f".{each.lstrip('-')}.".replace("-", "_") in dotted:
                return not each.startswith("-")
        return None

    def _is_secret(self, name: str, value: object) -> bool:
        verdict, key = self._is_named(name), name.lstrip("-+~")
        if verdict is None:  # An entry of a mapping of secrets is one too.
            verdict = self.declared.get(key.rpartition(".")[0]) or self.declared.get(key)
        if verdict is None:
            verdict = is_credential(name, value)
        return verdict and value not in (None, "", "???", "null") and not is_reference(str(value))

    def _is_telling(self, secret: str) -> bool:
        """Says whether a value is this secret wherever it stands."""
        is_distinct = len(secret) >= 6 and not _PLAIN_WORD.fullmatch(secret)
        return secret in self.passed_on or (is_distinct and secret in self)

    def _struck(self, text: str) -> str:
        found = [each for each in tuple(self) if each in text and self._is_telling(each)]
        for secret in sorted(found, key=len, reverse=True):
            whole = rf"(?<![\w.]){re.escape(secret)}(?![\w.])"
            text = re.sub(whole, MASK, text) if len(secret) < 6 else text.replace(secret, MASK)
        return text


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each value under its name, and what the words of a command give to theirs."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}".lstrip("."))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item, name)
        if _are_words(value):
            yield from ((flag, _unquoted(text)) for _, flag, _, text in _named_words(value))
            for word, masked in zip(value, mask_words(value)):
                if masked != word == mask(word):  # as in `-u user:password`
                    yield "password", word.partition(":")[2].strip()
    else:
        yield name, value
        if isinstance(value, str) and "{" in value.replace("${", ""):  # JSON, or Hydra's mapping
            yield from _ENTRY.findall(value)


def _named_words(words: Sequence[str]) -> Iterator[tuple[int, str, str, str]]:
    """Yields the place, name, start and value of each `name=value`, and of what follows a flag."""
    for place, word in enumerate(words):
        if named := _ARGUMENT.fullmatch(word):
            yield place, named[1], f"{named[1]}=", named[2]
        if named := _HEADER.fullmatch(word):
            yield place, named[1], f"{named[1]}: ", named[2]
        if place and _names_a_value(words[place - 1]) and not word.startswith("-"):
            yield place, words[place - 1], "", word


def _names_a_value(word: str) -> bool:
    """A flag does, and so does a credential's dotted key, as in `--opts DB.PASSWORD hunter2`."""
    is_key = _DOTTED.fullmatch(word) and is_credential(word, "x")
    is_key = is_key and not os.path.exists(word)  # noqa: PTH110 (the guest loads no pathlib)
    return bool(is_key or _FLAG.fullmatch(word))


def _are_words(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) for item in items)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text
