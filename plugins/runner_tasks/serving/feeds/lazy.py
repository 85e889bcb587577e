"""A sequence whose items are made when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

MAX_INPUT_BYTES = 512 * 2**20
"""For an input that must be read whole before any of it is sent."""


class LazySequence(Sequence[T]):
    def __init__(self, length: int, item: Callable[[int], T]) -> None:
        self._indexes, self._item = range(length), item

    def __len__(self) -> int:
        return len(self._indexes)

    def __iter__(self) -> Iterator[T]:
        return map(self._item, self._indexes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self._item, self._indexes[index]))
        return self._item(self._indexes[index])
