"""IMDB reviews, tokenised as Paddle's sentiment example does."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

# Whitespace other than a plain space is a token: the models were trained that way.
_TOKEN = re.compile(r"[^;,.?!()\s]+|[^ ]")
_LABEL = re.compile(r"\s*-?\d+\s*")


@dataclass(frozen=True)
class Review:
    """A `review|label` line, which some protocols send as text and the others as token ids."""

    line: str
    vocabulary: Mapping[str, int] = field(repr=False)

    def __post_init__(self) -> None:
        if "|" not in self.line:
            raise ValueError("expected `review|label`; leave data.vocab out for JSON Lines")
        if not self._text:
            raise ValueError("the review is empty")
        if not _LABEL.fullmatch(label := self.line.rpartition("|")[2]):
            raise ValueError(
                f"the label {label[:40]!r} is no whole number; write `review|1`, with no header "
                "or quotes"
            )

    @property
    def ids(self) -> list[int]:
        find, unknown = self.vocabulary.get, len(self.vocabulary)
        return [find(token, unknown) for token in _TOKEN.findall(self._text)]

    @property
    def _text(self) -> str:
        return self.line.rpartition("|")[0].lower().replace("<br />", " ").strip()


def vocabulary(lines: Iterable[str]) -> dict[str, int]:
    tokens = [line.strip() for line in lines]
    while tokens and not tokens[-1]:  # An editor's last blank line would shift the unknown id.
        tokens.pop()
    return {token: number for number, token in enumerate(tokens)}
