"""Perceptual hashes of real photos, and matching against a comparison of all with all."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from runner_tasks.imaging.matching import group_equal, join_near
from tests.support.pictures import encoded
from tests.support.resized_samples import converted


def groups_of(images):
    hashes = [converted({"jpg": data}, near=True, drop_below=0).hashes[16:] for data in images]
    groups = np.arange(len(hashes))
    join_near(groups, np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, 32))
    return groups


@pytest.mark.slow
def test_copies_of_the_photos_are_found_and_no_two_photos_are_paired(shared):
    paths = sorted((shared / "data/photos").iterdir())
    photos = [Image.open(path).convert("RGB") for path in paths]
    copies = [
        *(encoded(photo, quality=60) for photo in photos),
        *(encoded(photo.resize((photo.width // 2, photo.height // 2))) for photo in photos),
        *(encoded(ImageEnhance.Brightness(photo).enhance(1.1)) for photo in photos),
    ]
    groups = groups_of([*(path.read_bytes() for path in paths), *copies]).reshape(4, -1)
    assert (groups % len(paths) == np.arange(len(paths))).all()
    assert (groups[1:] == groups[0]).mean(axis=1).min() >= 0.95


def test_pictures_without_detail_are_near_to_none():
    plain = [Image.new("RGB", (300, 200), colour) for colour in ("red", "navy", "white")]
    ramp = Image.linear_gradient("L")
    images = [encoded(each, "PNG") for each in (*plain, ramp, ramp.point(lambda n: n // 3))]
    assert groups_of(images).tolist() == [0, 1, 2, 3, 4]


def test_groups_are_those_of_comparing_all_with_all():
    rng = np.random.default_rng(0)
    originals = rng.integers(0, 300, 1000)
    bits = (rng.random((300, 256)) < 0.5)[originals]
    first = [originals.tolist().index(each) for each in originals]
    assert group_equal(np.packbits(bits, axis=1).view(np.uint64)).tolist() == first
    groups = np.arange(len(bits))
    join_near(groups, np.packbits(bits ^ (rng.random(bits.shape) < 0.015), axis=1))
    assert groups.tolist() == first
