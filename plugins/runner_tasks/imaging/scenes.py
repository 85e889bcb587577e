"""Drawn stand-ins for photos, for the demos."""

import colorsys
import io
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

_SIZES = ((640, 480), (480, 640), (500, 333), (512, 512), (900, 360), (300, 200))
_SHAPES = {"circle": 64, "square": 4, "triangle": 3}


def draw_class_folders(root: Path, each: int) -> None:
    """Writes `each` captioned JPEGs of every shape, and one file that was cut short."""
    rng = random.Random(0)
    for shape, corners in _SHAPES.items():
        (folder := root / shape).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            data = _scene(corners, rng)
            (folder / f"{number:03}.jpg").write_bytes(data)
            (folder / f"{number:03}.txt").write_text(f"a {shape} over a plain")
    (folder / "cut_short.jpg").write_bytes(data[: len(data) // 2])


def _scene(corners: int, rng: random.Random) -> bytes:
    width, height = size = rng.choice(_SIZES)
    sky, ground, paint = (_colour(rng, light) for light in (0.8, 0.3, 0.55))
    haze = Image.linear_gradient("L").resize(size)
    image = Image.composite(Image.new("RGB", size, "white"), Image.new("RGB", size, sky), haze)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, height * 0.7, width, height), fill=ground)
    centre = (width * rng.uniform(0.4, 0.6), height * rng.uniform(0.4, 0.6))
    draw.regular_polygon((*centre, min(size) * 0.3), corners, rng.randrange(90), paint)
    stream = io.BytesIO()
    image.filter(ImageFilter.SMOOTH).save(stream, "JPEG", quality=90)
    return stream.getvalue()


def _colour(rng: random.Random, lightness: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(rng.random(), lightness, 0.6))
