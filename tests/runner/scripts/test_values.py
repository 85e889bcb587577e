"""The guest converts a function's values without pydantic, which is the oracle here."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field, TypeAdapter, ValidationError

from runner.errors import BadValue
from runner.guest.values import converted


class Kind(enum.Enum):
    A = "a"


@dataclass
class Optim:
    a: float
    b: tuple[int, ...] = ()


TYPES = [
    *(bool, int, float, str, Path, Any, Kind, Optim, Literal["a", 2]),
    *(int | None, int | str, int | float, float | str, bool | int, float | bool, str | Path),
    *(list, list[int], list[str], list[float | None], set[int], frozenset[str], Sequence[float]),
    *(tuple, tuple[int, str], tuple[float, ...], list[list[int]], int | list[int]),
    *(dict, dict[str, int], dict[int, float], Mapping[str, Any], list[Optim]),
    *(Annotated[int, Field(gt=0)], Annotated[float | None, Field(le=1)]),
]
VALUES = [
    *(None, True, False, 0, 1, 2, -1, 10**20, 0.0, 0.5, 1.0, 1.5, 2.0, float("inf"), float("nan")),
    *("", "a", "1", "0.5", "1.0", " 1 ", "1_000", "yes", "Off", "nan", "a/b"),
    *([], [1], [1, 2], [1, "a"], [0.5, None], ["a"], [[1]], [{"a": 1}]),
    *({}, {"a": 1}, {"1": 2}, {"a": "x"}, {"a": 1, "b": [2.0]}),
]


def outcome(convert, refusal, *arguments):
    try:
        return repr(convert(*arguments))
    except refusal:
        return "refused"


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_a_value_becomes_what_pydantic_makes_of_it(kind):
    validate = TypeAdapter(kind).validate_python
    ours = {repr(each): outcome(converted, BadValue, each, kind, "key") for each in VALUES}
    theirs = {repr(each): outcome(validate, ValidationError, each) for each in VALUES}
    assert [(each, ours[each], theirs[each]) for each in ours if ours[each] != theirs[each]] == []


def test_a_refusal_names_the_key_and_hides_a_credential():
    with pytest.raises(BadValue, match=r"optim\.a can't be 'x': it should be a number"):
        converted({"a": "x"}, Optim, "optim")
    with pytest.raises(BadValue, match="api_key can't be that:"):
        converted(12345678, str, "api_key")
