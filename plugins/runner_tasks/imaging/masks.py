"""Masks of ids, as images or in COCO's run-length encoding, moved with the nearest pixel."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.imaging.decode import exif_orientation
from runner_tasks.imaging.formats import MAX_PIXELS, BadImage, Size
from runner_tasks.imaging.geometry import Geometry
from runner_tasks.imaging.pillow import as_bad_image, load


def move_ids(ids: NDArray[Any], geometry: Geometry, fill: int = 0) -> NDArray[Any]:
    """Returns the canvas for an array of the stored original's size."""
    if geometry.orientation in range(5, 9):
        ids = ids.swapaxes(0, 1)
    kept = ids[np.ix_(_nearest(geometry, 1), _nearest(geometry, 0))]
    (width, height), (left, top) = geometry.canvas, geometry.corner
    canvas = np.full((height, width, *ids.shape[2:]), fill, ids.dtype)
    canvas[top : top + kept.shape[0], left : left + kept.shape[1]] = kept
    return canvas


def move_mask(
    data: bytes, geometry: Geometry, fill: int = 0, max_pixels: int = MAX_PIXELS
) -> tuple[NDArray[Any], Image.Image]:
    """Returns an encoded mask's ids on the canvas, and the mask as it was. Raises BadImage."""
    try:
        mask = load(data, max_pixels)
    except BadImage as fault:
        raise BadImage("unreadable mask", str(fault)) from None
    with as_bad_image(data, mask.size):
        ids, own = np.asarray(mask), exif_orientation(mask)
    if mask.mode == "1":
        ids = ids.astype(np.uint8)
    # Pillow widens the 16 bits of all formats but TIFF to 32.
    elif mask.mode == "I;16B" or (mask.mode == "I" and mask.format != "TIFF"):
        ids = ids.astype(np.uint16)
    geometry = geometry.for_size(mask.size) if own == 1 else replace(geometry, orientation=own)
    check_size("mask", mask.size, geometry)
    return move_ids(ids, geometry, min(fill, 255) if ids.itemsize == 1 else fill), mask


def encode_mask(ids: NDArray[Any], like: Image.Image) -> tuple[bytes, str]:
    """Returns a mask with the palette of `like`, and its extension: `tif` if PNG can't hold it."""
    mask = Image.fromarray(ids)
    if like.mode == "CMYK":
        mask = Image.frombytes("CMYK", mask.size, ids.tobytes())
    elif like.mode == "P" and (palette := like.getpalette()):
        # With a short palette, PNG would store too few bits for the fill.
        mask.putpalette(palette + [0] * (768 - len(palette)))
    kind = "TIFF" if mask.mode in ("I", "F", "CMYK") else "PNG"
    kept = {key: like.info[key] for key in ("transparency",) if key in like.info}
    mask.save(stream := io.BytesIO(), kind, **kept)
    return stream.getvalue(), kind[:3].lower()


def check_size(what: str, size: Size, geometry: Geometry) -> None:
    if size != geometry.stored:
        sizes = "it is {}×{}, and the image {}×{}".format(*size, *geometry.stored)
        raise BadImage(f"{what} of another size", sizes)


def decode_rle(rle: dict[str, Any]) -> NDArray[np.uint8]:
    """Returns the mask of `{"size": [height, width], "counts": …}`. Raises ValueError."""
    (height, width), counts = rle["size"], rle["counts"]
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError(f"its runs don't add up to {width}×{height} pixels")
    values = (np.arange(len(runs)) % 2).astype(np.uint8)
    return np.repeat(values, runs).reshape(width, height).T


def encode_rle(mask: NDArray[np.uint8]) -> dict[str, Any]:
    """Returns a mask of 0 and 1 in the compressed form, as pycocotools writes it."""
    flat = mask.ravel("F")
    edges = np.flatnonzero(np.diff(flat, prepend=np.uint8(0)))
    runs = np.diff(edges, prepend=0, append=flat.size).tolist()
    return {"size": list(mask.shape), "counts": _packed(runs)}


def _nearest(geometry: Geometry, axis: int) -> NDArray[np.int64]:
    """Returns the original's pixel under the centre of each of the window's, along one axis."""
    start, count = geometry.window[axis::2]
    first, length = geometry.part[axis::2]
    steps = np.full(start + count, length / geometry.scaled[axis])
    steps[0] /= 2  # Summed up as Pillow does, so that a centre on an edge goes the same way.
    found: NDArray[np.int64] = first + np.cumsum(steps)[start:].astype(np.int64).clip(0, length - 1)
    if geometry.is_reversed(axis):
        found = geometry.size[axis] - 1 - found
    return found[::-1] if geometry.flip and axis == 0 else found


# The text has signed numbers in groups of five bits, lowest first, with a sixth for "more follow".
# From the fourth on, a number is the difference from the run two places before.
def _unpacked(text: str) -> list[int]:
    runs: list[int] = []
    number = shift = 0
    for code in text.encode():
        number |= (code - 48 & 31) << shift
        shift += 5
        if not code - 48 & 32:
            number -= 1 << shift if code - 48 & 16 else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs


def _packed(runs: list[int]) -> str:
    codes = bytearray()
    for place, run in enumerate(runs):
        number = run - (runs[place - 2] if place > 2 else 0)
        while not -16 <= number < 16:
            codes.append(48 + 32 + (number & 31))
            number >>= 5
        codes.append(48 + (number & 31))
    return codes.decode()
