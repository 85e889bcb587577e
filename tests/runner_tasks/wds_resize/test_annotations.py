"""Masks and boxes, held against Pillow and against where the image's own pixels went."""

import json
import random

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.support.pictures import encoded, jpeg, opened
from tests.support.resized_samples import MODES, converted

IDS = np.random.default_rng(0).integers(0, 4, (200, 300), np.uint8)
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def with_palette():
    (mask := Image.fromarray(IDS)).putpalette(PALETTE)
    return mask


@pytest.mark.parametrize(
    ("mask", "kind", "fill"),
    [
        (with_palette(), "PNG", 255),
        (with_palette(), "GIF", 255),
        (Image.fromarray(IDS), "PNG", 7),
        (Image.fromarray(IDS > 1), "PNG", 255),
        (Image.fromarray(IDS * np.uint16(1000)), "PNG", 65_535),
        (Image.fromarray(IDS * np.int32(100_000)), "TIFF", 255),
        (with_palette().convert("RGB"), "PNG", 255),
    ],
)
def test_a_mask_keeps_its_ids_and_palette_and_is_padded(mask, kind, fill):
    fields = {"jpg": jpeg(), "seg.png": encoded(mask, kind)}
    stored = opened(converted(fields, masks=["seg.png"], mask_fill=fill).find("seg").data)
    ids = np.asarray(stored)
    mask = mask.convert("I") if mask.mode == "I;16" else mask  # which Pillow rounds otherwise
    assert np.array_equal(ids[37:186], mask.resize((224, 149), Image.Resampling.NEAREST))
    assert (ids[:37] == fill).all() and (ids[186:] == fill).all()
    assert mask.mode != "P" or stored.getpalette()[:12] == PALETTE


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_and_a_box_end_where_their_pixels_do(mode, orientation):
    rng = random.Random(f"{mode}{orientation}")
    size = (rng.randint(150, 300), rng.randint(150, 300))
    box = [rng.randint(0, 60), rng.randint(0, 60), rng.randint(100, 150), rng.randint(100, 150)]
    (mask := Image.new("L", size)).paste(200, box)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    box_format = rng.choice(["xyxy", "xywh"])
    if box_format == "xywh":
        box[2:] = box[2] - box[0], box[3] - box[1]
    fields = {
        "png": encoded(mask, "PNG", exif=exif),
        "seg.png": encoded(mask, "PNG"),
        "json": json.dumps({"objects": [{"box": [*box, "cat"]}]}).encode(),
    }
    keys = {"masks": ["seg.png"], "boxes": "objects.box", "box_format": box_format, "mask_fill": 0}
    sample = converted(fields, mode=mode, size=100, fill=(0, 0, 0), format="png", **keys)
    bright = opened(sample.get("png").data).convert("L").point(lambda level: level > 100).getbbox()
    x0, y0, x1, y1, name = json.loads(sample.get("json").data)["objects"][0]["box"]
    corners = (x0, y0, x0 + x1, y0 + y1) if box_format == "xywh" else (x0, y0, x1, y1)
    assert corners == pytest.approx(bright, abs=0.6) and name == "cat"
    assert opened(sample.get("seg.png").data).getbbox() == pytest.approx(bright, abs=1)


def test_boxes_are_clipped_to_the_picture_and_none_is_dropped():
    notes = json.dumps({"boxes": "[[-9, -9, 900, 900], [0, 0, 10, 10]]"}).encode()
    for mode, expected in (("pad", [0, 37, 224, 186]), ("crop", [0, 0, 224, 224])):
        sample = converted({"jpg": jpeg(600, 400), "json": notes}, boxes="boxes", mode=mode)
        whole, corner = json.loads(sample.get("json").data)["boxes"]
        assert whole == expected and (corner[0] == corner[2]) == (mode == "crop")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"seg.png": encoded(Image.new("L", (9, 9)), "PNG")}, "mask of another size"),
        ({"seg.png": b"<html>"}, "unreadable mask"),
        ({"json": b'{"boxes": [[1, 2, 3]]}'}, "bad box"),
        ({"json": b'{"boxes": [[50, 50, 10, 10]]}'}, "bad box"),
    ],
)
def test_an_annotation_that_cannot_be_moved_rejects_its_sample(fields, reason):
    sample = converted({"jpg": jpeg(), **fields}, masks=["seg.png"], boxes="boxes")
    assert sample.fault.reason == reason


def test_what_is_missing_or_left_at_the_old_size_is_warned_of():
    fields = {"jpg": jpeg(), "depth.png": encoded(with_palette(), "PNG"), "icon.jpg": jpeg(9, 9)}
    warnings = converted(fields, masks=["seg.png"], boxes="boxes").warnings
    assert [warning.partition(",")[0] for warning in warnings] == [
        "have no seg.png",
        "have a depth.png of the original's size",
        "have no boxes at boxes",
    ]


def test_an_only_image_is_resized_under_any_name_and_several_when_named():
    assert opened(converted({"0.png": jpeg()}).get("0.jpg").data).size == (224, 224)
    pair = {"left.png": jpeg(), "right.png": jpeg(seed=1)}
    assert converted(pair).fault.reason == "several image fields"
    sizes = {f.name: opened(f.data).size for f in converted(pair, field=list(pair)).fields[:2]}
    assert sizes == {"left.jpg": (224, 224), "right.jpg": (224, 224)}


def moved(known, **keys):
    """The JSON of a 400×200 image that is halved and padded, so that y gains 50."""
    sample = converted(
        {"jpg": jpeg(400, 200), "json": json.dumps(known).encode()}, size=200, **keys
    )
    return sample.fault or json.loads(sample.get("json").data)


@pytest.mark.parametrize(
    ("box_format", "before", "after"),
    [
        ("xyxy", [40, 20, 120, 100], [20, 60, 60, 100]),
        ("xywh", [40, 20, 80, 80], [20, 60, 40, 40]),
        ("cxcywh", [80, 60, 80, 80], [40, 80, 40, 40]),
        ("xyxy_norm", [0.1, 0.1, 0.3, 0.5], [0.1, 0.3, 0.3, 0.5]),
        ("xywh_norm", [0.1, 0.1, 0.2, 0.4], [0.1, 0.3, 0.2, 0.2]),
        ("cxcywh_norm", [0.2, 0.3, 0.2, 0.4], [0.2, 0.4, 0.2, 0.2]),
    ],
)
def test_boxes_keep_their_format_and_one_in_other_units_is_named(box_format, before, after):
    assert moved({"b": [before]}, boxes="b", box_format=box_format)["b"] == [after]
    other = box_format.removesuffix("_norm") if "_" in box_format else f"{box_format}_norm"
    fault = moved({"b": [before]}, boxes="b", box_format=other)
    assert fault.reason == "bad box" and "image.box_format" in fault.detail


def test_shapes_beside_boxes_move_with_them_in_rows_and_in_columns():
    one = {"bbox": [40, 20, 80, 80], "area": 3200, "segmentation": [[40, 20, 120, 20, 40, 100]]}
    new = {"bbox": [20, 60, 40, 40], "area": 800, "segmentation": [[20, 60, 60, 60, 20, 100]]}
    keys = {"boxes": "objects.bbox", "box_format": "xywh"}
    assert moved({"objects": [one], "area": 7}, **keys).items() >= {"area": 7}.items()
    assert moved({"objects": [one]}, **keys)["objects"] == [new]
    columns = moved({"objects": {key: [value] for key, value in one.items()}}, **keys)
    assert columns["objects"] == {key: [value] for key, value in new.items()}
    assert moved({"bbox": one["bbox"], "area": "Europe"}, boxes="bbox")["area"] == "Europe"


def test_boxes_of_an_unknown_format_are_left_with_a_warning():
    notes = b'{"objects": {"bbox": [[40, 20, 80, 80]]}}'
    sample = converted({"jpg": jpeg(), "json": notes})
    assert json.loads(sample.get("json").data)["objects"] == {"bbox": [[40, 20, 80, 80]]}
    assert "image.boxes=objects.bbox moves them" in sample.warnings[0]
    [warning] = converted({"jpg": jpeg(), "xml": b"<annotation><object><bndbox>"}).warnings
    assert "boxes in xml" in warning


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbf7 0.2 0.3 0.2 0.4\r\n\r\n", b"7 0.200000 0.400000 0.200000 0.200000\n"),
        (b"1 .5 .5 1 1 0.9", b"1 0.500000 0.500000 1.000000 0.500000 0.900000\n"),
        (b"0 0.0 0 1 0 0 1", b"0 0.000000 0.250000 1.000000 0.250000 0.000000 0.750000\n"),
        (b"2 dogs, 0.5 m apart", None),
        (b"1 2 3 4 5", None),
        (b"0 1 0 0 1", None),
    ],
)
def test_yolos_text_stays_true_of_the_picture_and_a_caption_stays(before, after):
    sample = converted({"jpg": jpeg(400, 200), "txt": before}, size=200)
    again = converted({each.name: each.data for each in sample.fields}, size=100)
    assert sample.get("txt").data == again.get("txt").data == (after or before)
    assert ("objects" in json.loads(sample.get("json").data)) == bool(after)


def test_yolos_text_lies_on_the_upright_picture_and_cocos_boxes_where_the_size_says():
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    image = encoded(Image.new("RGB", (200, 100)), exif=exif)

    def box(**fields):
        sample = converted({"jpg": image, **fields}, mode="fit")
        return sample.fault or json.loads(sample.get("json").data)["objects"]["bbox"][0]

    def stated(width, height):
        objects = {"objects": {"bbox": [[0, 0, 20, 40]]}, "objects_format": "xyxy"}
        return box(json=json.dumps({**objects, "width": width, "height": height}).encode())

    assert box(txt=b"0 0.1 0.1 0.2 0.2") == stated(100, 200) == [0, 0, 20, 40]
    assert stated(200, 100) == [60, 0, 100, 20]
    assert stated(400, 200).reason == "annotation of another size"
