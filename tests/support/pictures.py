"""Images and tars made with Pillow and tarfile, for the image tasks' tests."""

import io
import struct
import tarfile
import zlib

import numpy as np
from PIL import Image


def picture(width, height, seed=0):
    """Smooth like a photo, and unlike any shift, turn or mirror of itself."""
    coarse = (height // 16 + 2, width // 16 + 2, 3)
    levels = np.random.default_rng(seed).integers(0, 256, coarse, np.uint8)
    return Image.fromarray(levels).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def jpeg(width=300, height=200, seed=0):
    return encoded(picture(width, height, seed), quality=90)


def opened(data):
    return Image.open(io.BytesIO(data))


def png_declaring(width, height):
    data = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def psnr(one, other):
    error = np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf


def write_tar(path, members, mode="w", **options):
    """`members` maps names to bytes, or is such pairs. None is a folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, **options) as tar:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.type, info.size = (tarfile.DIRTYPE, 0) if data is None else (info.type, len(data))
            tar.addfile(info, io.BytesIO(data or b""))
    return path


def write_files(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root
