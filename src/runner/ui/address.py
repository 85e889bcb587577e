"""A view's address, which holds all that was chosen in it, so that it can be bookmarked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qs, quote, unquote, urlencode

from runner.errors import Refused
from runner.storage.requirements import as_number

Value = str | float | Iterable[str] | None


@dataclass(frozen=True)
class ViewAddress:
    path: str
    query: dict[str, list[str]]

    @classmethod
    def parse(cls, path: str, query: str) -> Self:
        """Takes both as they were sent. A name on disk needn't be UTF-8."""
        path = unquote(path, errors="surrogateescape")
        fields = parse_qs(query, errors="surrogateescape")
        return cls(path, {name: each for name, each in fields.items() if name != "token"})

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[-1]

    def texts(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.query.get(name, ())))

    def number(self, name: str, default: float = 0) -> float:
        if (number := as_number(self.text(name) or default)) is None:
            raise Refused(f"{name} in the address must be a number, and not {self.text(name)!r}")
        return number

    def count(self, name: str) -> int:
        return max(0, int(self.number(name)))

    def but(self, **changes: Value) -> str:
        """Returns this address with other values. An empty one takes its name out."""
        return url(self.path, **{**self.query, **changes})


def url(path: str, /, **query: Value) -> str:
    given = {name: value for name, value in query.items() if value}
    text = urlencode(given, doseq=True, safe="/", errors="surrogateescape")
    return quote(path, errors="surrogateescape") + (text and f"?{text}")


def run_url(name: str, **query: Value) -> str:
    """Returns the address of a run or a sweep."""
    return url(f"/runs/{name}", **query)
