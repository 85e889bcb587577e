"""Groups equal and near hashes by sorting them, and never compares all with all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

HASH_BYTES = 32
MOST_BITS = 32
"""Two perceptual hashes are of one picture if at most this many of their 256 bits differ."""
_NEIGHBOURS = 8
_BYTE_ORDER = np.array([0, 5, 13, 22, 9, 27, 18, 2])
_BITS = np.array([byte.bit_count() for byte in range(256)], np.uint8)

Groups = NDArray[np.int64]
"""For each hash, the index of the first one in its group."""


def group_equal(digests: NDArray[np.uint64]) -> Groups:
    """Takes a row of words for each hash."""
    groups, order = np.arange(len(digests)), np.lexsort(digests.T)
    same = np.flatnonzero((digests[order[1:]] == digests[order[:-1]]).all(axis=1))
    _join(groups, order[same], order[same + 1])
    return groups


def join_near(groups: Groups, hashes: NDArray[np.uint8]) -> None:
    """Joins the groups of near hashes. A hash of zeros is near to none.

    Near hashes very likely agree in one of 32 sets of three bytes, and so sort side by side.
    """
    usable = np.flatnonzero(hashes.any(axis=1))
    hashes = hashes[usable]
    for turn in range(HASH_BYTES):
        chosen = np.ascontiguousarray(hashes[:, (_BYTE_ORDER + turn) % HASH_BYTES])
        keys = chosen.view(">u8").ravel().astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        bands = keys[order] >> np.uint64(40)
        for step in range(1, _NEIGHBOURS + 1):
            if not len(same := np.flatnonzero(bands[step:] == bands[:-step])):
                break
            one, other = order[same], order[same + step]
            near = _BITS[hashes[one] ^ hashes[other]].sum(axis=1) <= MOST_BITS
            _join(groups, usable[one[near]], usable[other[near]])


def _join(groups: Groups, one: NDArray[Any], other: NDArray[Any]) -> None:
    while (apart := groups[one] != groups[other]).any():
        one, other = one[apart], other[apart]
        firsts = groups[one], groups[other]
        np.minimum.at(groups, np.maximum(*firsts), np.minimum(*firsts))
        while not np.array_equal(further := groups[groups], groups):
            groups[:] = further
