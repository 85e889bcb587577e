"""Colour profiles, rare formats, and a machine that is short of memory."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ImageCms, PngImagePlugin

from runner_tasks.imaging import pillow
from tests.support.pictures import encoded, jpeg, opened, picture, psnr
from tests.support.resized_samples import converted, pixels, reference

SHORT_OF_MEMORY = """
import gc, io, resource, psutil
from PIL import Image
from runner_tasks.imaging.decode import open_image

Image.init()
for kind, options in [
    ("JPEG", {"progressive": True}), ("WEBP", {"method": 0}), ("WEBP", {"lossless": True}),
    ("TIFF", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
    ("JPEG2000", {}),  # last, since the heap that it frees stays with the process
]:
    Image.new("RGB", (1500, 1500)).save(stream := io.BytesIO(), kind, **options)
    outcomes = set()
    for megabytes in (*range(2, 40, 4), 500):
        gc.collect()
        limit = psutil.Process().memory_info().vms + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, -1))
        try:
            open_image(stream.getvalue()).decode("RGBX")
            outcomes.add("read")
        except Exception as error:
            outcomes.add("MemoryError" if isinstance(error, MemoryError) else repr(error))
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    print(*sorted(outcomes))
"""


def wide_gamut_profile():
    """sRGB's profile with the primaries of Display P3."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"r": (0.515, 0.241, 0), b"g": (0.292, 0.692, 0.042), b"b": (0.157, 0.067, 0.784)}
    for letter, xyz in primaries.items():
        [at] = struct.unpack_from(">I", profile, profile.index(letter + b"XYZ") + 4)
        struct.pack_into(">3i", profile, at + 8, *(round(part * 65536) for part in xyz))
    return bytes(profile)


def tiff(bits, photometric, row):
    """An 8 × 1 grey image in a depth that Pillow doesn't write."""
    tags = {256: 8, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 278: 1, 279: len(row)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(row)) + row + b"\x08\0" + entries + bytes(4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_profile_is_applied_only_when_asked_for(kind):
    data = encoded(picture(300, 200), kind, icc_profile=(profile := wide_gamut_profile()))
    ideal = ImageCms.profileToProfile(
        opened(data), io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    assert np.abs(pixels(data, srgb=True).astype(int) - reference(ideal)).max() <= 2
    assert psnr(pixels(data), reference(opened(data))) > 45 > psnr(pixels(data), reference(ideal))


def test_a_damaged_profile_is_ignored():
    data = encoded(picture(300, 200), icc_profile=b"not a profile")
    assert psnr(pixels(data, srgb=True), reference(opened(data))) > 45


@pytest.mark.parametrize("where", ["before", "after", "profile"])
def test_a_png_with_megabytes_of_metadata_is_read(where):
    image, text = picture(99, 80), PngImagePlugin.PngInfo()
    text.add_text("workflow", "x" * (3 << 20), zip=True)
    data = encoded(image, "PNG", **{"pnginfo": text} if where == "before" else {})
    if where == "profile":
        data = encoded(image, "PNG", icc_profile=bytes(3 << 20))
    elif where == "after":
        chunk = b"zTXt" + text.chunks[0][1]
        framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        data = data[:-12] + framed + data[-12:]
    assert np.array_equal(pixels(data, mode="fit"), image)


@pytest.mark.parametrize(
    ("data", "level"),
    [(tiff(12, 1, b"\xc0\x0c\x00" * 4), 192), (tiff(16, 0, b"\x00\x40" * 8), 191)],
    ids=["12 bits", "white is zero"],
)
def test_a_deep_tiff_is_scaled_by_its_own_depth_and_sense(data, level):
    assert (pixels(data, mode="fit", drop_below=0) == level).all()


def test_heic_is_read_with_its_extra_and_named_without(monkeypatch):
    pillow_heif.from_pillow(image := picture(100, 80)).save(stream := io.BytesIO(), quality=95)
    assert psnr(pixels(stream.getvalue(), mode="fit"), image) > 30
    monkeypatch.setattr(pillow, "optional_decoders", tuple)
    fault = converted({"heic": stream.getvalue()}).fault
    assert fault.reason == "HEIC image" and "`heif`" in fault.detail


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\xff\x0a" + bytes(99), "JPEG XL image"),
        (b"\0\0\0\x0cJXL \r\n\x87\n" + bytes(99), "JPEG XL image"),
        (jpeg().replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "12-bit JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_cannot_be_decoded_is_named(data, reason):
    assert converted({"jpg": data}).fault.reason == reason


def test_a_draft_is_near_the_exact_picture_and_not_the_default():
    data = jpeg(500, 375)
    assert (
        38
        < psnr(pixels(data, draft=True), reference(opened(data)))
        < psnr(pixels(data), reference(opened(data)))
    )


@pytest.mark.slow
def test_a_lack_of_memory_is_never_taken_for_damage():
    environment = {"MALLOC_MMAP_THRESHOLD_": "65536"}  # or what was freed stays in the process
    command = [sys.executable, "-c", SHORT_OF_MEMORY]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout.splitlines() == ["MemoryError read"] * 5, result.stderr
