"""What finding duplicates costs, and how many copies of real photos it finds."""

import io
import time
from collections.abc import Callable, Sequence

import numpy as np
import xxhash
from PIL import Image, ImageEnhance

from runner_tasks.imaging.matching import HASH_BYTES, MOST_BITS, group_equal, join_near
from tests.support.pictures import encoded
from tests.support.resized_samples import converted

COPIES: dict[str, Callable[[Image.Image], bytes]] = {
    "saved again at quality 75": encoded,
    "saved again at quality 30": lambda photo: encoded(photo, quality=30),
    "halved": lambda photo: encoded(photo.resize((photo.width // 2, photo.height // 2))),
    "10% brighter": lambda photo: encoded(ImageEnhance.Brightness(photo).enhance(1.1)),
    "25% brighter": lambda photo: encoded(ImageEnhance.Brightness(photo).enhance(1.25)),
    "2% cut from each side": lambda photo: encoded(
        photo.crop([round(side * at) for at in (0.02, 0.98) for side in photo.size])
    ),
}


def rates(images: Sequence[bytes]) -> None:
    """The photos must all differ."""
    photos = [Image.open(io.BytesIO(data)).convert("RGB") for data in images]
    originals, count = _hashes(images), len(images)
    bits = np.unpackbits(originals[:, None] ^ originals, axis=2).sum(axis=2)
    nearest = bits[np.triu_indices(count, 1)].min()
    print(f"\nOf {count} photos, the nearest two are {nearest} bits apart; {MOST_BITS} would pair")
    for name, copy in COPIES.items():
        groups = np.arange(2 * count)
        join_near(groups, np.concatenate([originals, _hashes(list(map(copy, photos)))]))
        found, wrong = (
            groups[count:] == groups[:count],
            groups % count != np.arange(2 * count) % count,
        )
        print(f"{name:26} {found.mean():6.1%} found, {wrong.sum()} paired wrongly", flush=True)


def cost(images: Sequence[bytes], count: int, rounds: int) -> None:
    """In one process, as the drift between whole runs is larger than these shares."""
    seconds = dict.fromkeys(["resizing", "equal", "near"], 0.0)
    for data in list(images) * rounds:
        for name, work in (
            ("resizing", lambda data: converted({"jpg": data})),
            ("near", lambda data: converted({"jpg": data}, near=True)),
            ("equal", xxhash.xxh3_128_digest),
        ):
            start = time.process_time()
            work(data)
            seconds[name] += time.process_time() - start
    each = {name: total / (len(images) * rounds) for name, total in seconds.items()}
    equal, near = _matching(count)
    print(f"\nResizing a photo takes {each['resizing'] * 1e3:.2f} ms. With matching,")
    print(f"equal bytes are {(each['equal'] + equal / count) / each['resizing']:.1%} of that,")
    print(f"and duplicates.near adds {(each['near'] + near / count) / each['resizing'] - 1:.1%}")


def _matching(count: int) -> tuple[float, float]:
    """A tenth of the hashes are copies, each with four random bits changed."""
    rng, copies = np.random.default_rng(0), count // 10
    hashes = rng.integers(0, 256, (count, HASH_BYTES), np.uint8)
    hashes[-copies:] = hashes[:copies]
    for bits in rng.integers(0, 256, (4, copies)):
        hashes[np.arange(count - copies, count), bits // 8] ^= (1 << bits % 8).astype(np.uint8)
    digests, start = rng.integers(0, 1 << 63, (count, 2), np.uint64), time.perf_counter()
    groups = group_equal(digests)
    middle = time.perf_counter()
    join_near(groups, hashes)
    equal, near = middle - start, time.perf_counter() - middle
    found = np.mean(groups[-copies:] == np.arange(copies))
    print(f"\n{count:,} hashes: equal in {equal:.1f} s, near in {near:.1f} s, {found:.2%} found")
    return equal, near


def _hashes(images: Sequence[bytes]) -> np.ndarray:
    found = (converted({"jpg": data}, near=True, drop_below=0).hashes[16:] for data in images)
    return np.frombuffer(b"".join(found), np.uint8).reshape(-1, HASH_BYTES)
