"""One sample at a time, with Pillow as the oracle."""

import json
import random
import statistics

import numpy as np
import pytest
from PIL import ExifTags, Image

from runner_tasks.imaging import resample
from tests.support.pictures import encoded, jpeg, opened, picture, png_declaring, psnr
from tests.support.resized_samples import MODES, converted, pixels, reference


def content_size(array):
    marked = (array != 255).any(axis=2)
    return marked.any(axis=0).sum(), marked.any(axis=1).sum()


@pytest.mark.parametrize("mode", MODES)
def test_any_shape_gives_pillows_pixels(mode):
    chance = random.Random(mode)
    for seed in range(25):
        data = jpeg(chance.randint(20, 500), chance.randint(20, 500), seed)
        keys = {"mode": mode, "size": chance.randint(16, 200), "enlarge": chance.random() < 0.5}
        expected = reference(opened(data), **keys)
        assert np.array_equal(pixels(data, exact=True, drop_below=0, **keys), expected)
        assert psnr(pixels(data, drop_below=0, **keys), expected) > 38


@pytest.mark.slow
@pytest.mark.parametrize("simd", [resample.simd, None], ids=["simd", "as on Arm"])
def test_the_fast_path_keeps_its_quality_on_photos(shared, monkeypatch, simd):
    monkeypatch.setattr(resample, "simd", simd)
    photos = [path.read_bytes() for path in (shared / "data/photos").iterdir()]
    scores = [psnr(pixels(data, drop_below=0), reference(opened(data))) for data in photos]
    assert statistics.median(scores) >= 50
    assert min(scores) > 45


@pytest.mark.parametrize("size", [(1001, 999), (1795, 1203), (3589, 1201)])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_scaled_decode_does_not_shift_the_picture(size, orientation):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    data = encoded(picture(300, 200).resize(size), exif=exif, quality=95)
    assert psnr(pixels(data), reference(opened(data))) > 45


def test_the_stored_jpeg_is_pillows_or_of_the_same_quality():
    data = jpeg()
    expected = encoded(Image.fromarray(ideal := reference(opened(data))), quality=75)
    assert converted({"jpg": data}, exact=True).get("jpg").data == expected
    fast, pillows = opened(converted({"jpg": data}).get("jpg").data), opened(expected)
    assert (fast.layer, fast.quantization) == (pillows.layer, pillows.quantization)
    assert psnr(fast, ideal) > psnr(pillows, ideal) - 0.2


@pytest.mark.parametrize(("asked", "name"), [("png", "png"), ("webp", "webp"), ("JPEG", "jpg")])
def test_the_field_takes_the_formats_name(asked, name):
    sample = converted({"JPEG": jpeg(), "txt": b"a"}, format=asked, quality=95)
    assert [field.name for field in sample.fields] == [name, "txt", "json"]
    stored = opened(sample.fields[0].data)
    assert stored.format == asked.upper()
    assert psnr(stored, reference(opened(jpeg()))) > 28


@pytest.mark.slow
def test_every_exif_orientation_comes_out_upright_and_untagged(shared):
    for number in range(1, 9):
        data = (shared / f"data/exif/Landscape_{number}.jpg").read_bytes()
        assert content_size(pixels(data)) == (224, 149)
        assert psnr(pixels(data), reference(opened(data))) > 45
        assert not opened(converted({"jpg": data}).get("jpg").data).getexif()


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_other_formats_are_turned_upright_once(kind):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    data = encoded(picture(100, 80), kind, exif=exif, lossless=True)
    assert np.array_equal(pixels(data, mode="fit"), np.rot90(picture(100, 80), -1))


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF"])
def test_transparency_shows_the_fill(kind):
    image = Image.new("RGBA", (100, 80), (0, 0, 0, 0))
    image.paste((255, 0, 0, 255), (0, 0, 50, 80))
    result = pixels(encoded(image, kind, lossless=True), fill=(10, 20, 30))
    assert result[112, 80].tolist() == [255, 0, 0]
    assert result[112, 140].tolist() == result[0, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(kind):
    data = encoded(Image.fromarray(np.full((80, 80), 32768, np.uint16)), kind)
    assert (pixels(data, mode="fit") == 128).all()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("L", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"keep_rgb": True}),
        ("P", "PNG", {}),
        ("RGB", "BMP", {}),
        ("RGB", "MPO", {"save_all": True, "append_images": [picture(300, 200, 1)]}),
        ("P", "GIF", {"save_all": True, "append_images": [picture(300, 200, 1)]}),
    ],
)
def test_an_image_is_read_by_its_content_as_rgb_from_its_first_frame(mode, kind, options):
    data = encoded(picture(300, 200).convert(mode), kind, **options)
    stored = converted({"jpg": data}, format="png").get("png").data
    assert psnr(opened(stored), reference(opened(data))) > 45


@pytest.mark.slow
def test_the_odd_files_and_every_kind_of_png_match_pillow(shared):
    paths = [*(shared / "data/odd").iterdir(), *(shared / "data/png").glob("*.png")]
    assert len(paths) > 160
    for path in paths:
        result = pixels(path.read_bytes(), exact=True, drop_below=0)
        with Image.open(path) as image:
            if image.mode.startswith("I"):
                assert content_size(result) == image.size or image.has_transparency_data, path
                levels = np.asarray(image)
                grey = np.where(levels == image.info.get("transparency"), 255, levels / 257)
                expected = reference(Image.fromarray(grey.round().astype(np.uint8)))
                assert np.abs(result.astype(int) - expected).max() <= 1, path
            else:
                assert np.array_equal(result, reference(image)), path


def test_a_sliver_keeps_one_row():
    assert content_size(pixels(encoded(Image.new("RGB", (15000, 64))))) == (224, 1)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (jpeg()[:5000], "truncated image"),
        (jpeg()[:100], "truncated image"),
        (encoded(picture(99, 99), "PNG")[:2000], "truncated image"),
        (b"", "empty file"),
        (encoded(Image.new("I", (99, 99), 200), "TIFF"), "unknown range of levels"),
        (b"<!DOCTYPE html><title>404</title>", "not an image"),
        (png_declaring(50_000, 50_000), "too many pixels"),
        (jpeg(500, 63), "too small"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_rejected_with_its_reason(data, reason):
    assert converted({"jpg": data}).fault.reason == reason


def test_the_limits_are_settings():
    assert converted({"jpg": jpeg(64, 64)}).fault is None
    assert converted({"jpg": jpeg(64, 64)}, drop_below=65).fault.reason == "too small"
    assert converted({"jpg": jpeg()}, max_pixels=59_999).fault.reason == "too many pixels"


def test_damage_anywhere_gives_an_image_or_a_reason():
    chance = random.Random(0)
    for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP"):
        whole, reasons = encoded(picture(80, 70), kind), []
        for _ in range(60):
            data = bytearray(whole)
            data[chance.randrange(min(len(data), 700))] = chance.randrange(256)
            sample = converted({"jpg": bytes(data)}, max_pixels=1_000_000)
            assert sample.fault or opened(sample.get("jpg").data).size == (224, 224)
            reasons.append(sample.fault and sample.fault.reason)
        assert any(reasons), kind


def test_a_named_field_is_resized_and_the_others_are_not():
    mask = encoded(picture(300, 200), "PNG")
    fields = {"seg.png": mask, "jpg": jpeg()}
    assert converted(fields).get("seg.png").data == mask
    sample = converted(fields, field="seg.png", format="png")
    assert sample.get("jpg").data == jpeg()
    assert opened(sample.get("seg.png").data).size == (224, 224)


def test_a_field_is_never_overwritten():
    assert converted({"png": jpeg(), "jpg": jpeg()}).fault.reason == "jpg field is taken"


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_json_is_merged_and_keeps_an_earlier_original_size(start):
    notes = start + '{"url": "é", "width": 300, "original_width": 900}'.encode()
    stored = converted({"jpg": jpeg(), "json": notes}, mode="fit").get("json").data
    sizes = {"width": 224, "height": 149, "original_width": 900, "original_height": 200}
    assert json.loads(stored) == {"url": "é", **sizes}


@pytest.mark.parametrize("notes", [b"[1,  2]", b"{broken", b"", b"\xff"])
def test_json_that_is_no_object_is_left_alone(notes):
    assert converted({"jpg": jpeg(), "json": notes}).get("json").data == notes
