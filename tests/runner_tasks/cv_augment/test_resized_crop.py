"""RandomResizedCrop, with Pillow and the definition of its distribution as the oracle."""

import random

import numpy as np
import pytest
from PIL import Image, ImageOps

from runner_tasks.cv_augment import Transform
from runner_tasks.cv_augment.crops import random_resized_crop
from runner_tasks.cv_augment.transform import render
from tests.support.pictures import encoded, jpeg, opened, picture, psnr

SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)
RGB = {"scale": SCALE, "transpose": (0, 1, 2), "channel_swap": (2, 1, 0), "dtype": "uint8"}


def pillows(data, crop, side):
    box = (crop.x, crop.y, crop.x + crop.width, crop.y + crop.height)
    upright = ImageOps.exif_transpose(opened(data)).convert("RGB")
    return np.asarray(upright.resize((side, side), Image.BICUBIC, box))[
        :, :: -1 if crop.flip else 1
    ]


def kolmogorov(one, other):
    points = np.concatenate([one, other])
    shares = [np.searchsorted(np.sort(each), points, "right") / len(each) for each in (one, other)]
    return np.abs(shares[0] - shares[1]).max()


@pytest.mark.parametrize("size", [(500, 375), (200, 600)])
def test_area_ratio_and_position_follow_the_definition(size):
    count, draw = 3000, np.random.default_rng(0).uniform
    area, ratio = (
        draw(*SCALE, (count, 10)) * np.prod(size),
        np.exp(draw(*np.log(RATIO), (count, 10))),
    )
    tries = np.sqrt(np.stack([area * ratio, area / ratio], axis=-1)).round()
    fits = (tries <= size).all(axis=-1)
    sides = tries[range(count), fits.argmax(axis=1)]
    corners = np.floor(draw(size=(count, 2)) * (size - sides + 1))
    missed = ~fits.any(axis=1)  # only for the tall picture, whose tallest allowed box is 200×267
    sides[missed], corners[missed] = (200, 267), (0, 166)

    ours = np.array([random_resized_crop(size, SCALE, RATIO, 0, 0, n) for n in range(count)])
    measures = [
        [x, y, width * height, width / height, x + y - width]
        for x, y, width, height in (ours[:, :4].T, np.hstack([corners, sides]).T)
    ]
    assert max(map(kolmogorov, *measures)) < 0.05  # chance exceeds this once in a thousand
    assert 0.47 < ours[:, 4].mean() < 0.53


def test_the_box_depends_on_seed_epoch_and_index():
    draws = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    assert len({random_resized_crop((500, 375), SCALE, RATIO, *draw) for draw in draws}) == 4


@pytest.mark.parametrize(
    ("size", "box"), [((900, 30), (430, 0, 40, 30)), ((30, 900), (0, 430, 30, 40))]
)
def test_where_no_try_fits_the_centre_is_taken_within_the_ratio(size, box):
    assert random_resized_crop(size, (0.9, 1), RATIO, 0, 0, 0)[:4] == box


def test_any_geometry_gives_pillows_resize_of_the_box():
    chance = random.Random(0)
    for index in range(150):
        width, height = (chance.choice([1, 2, chance.randint(3, 200)]) for _ in range(2))
        noise = np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)
        data, side = encoded(Image.fromarray(noise), "PNG"), chance.randint(1, 40)
        ratio = sorted(10 ** chance.uniform(-2, 2) for _ in range(2))
        sample, crop = render(Transform(**RGB, ratio=ratio, crop_size=side), data, index, 0)
        assert 0 <= crop.x < crop.x + crop.width <= width
        assert 0 <= crop.y < crop.y + crop.height <= height
        assert np.abs(sample - pillows(data, crop, side).astype(int)).mean() < 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_box_lies_in_the_upright_original_however_coarsely_that_is_decoded(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data = encoded(picture(150, 100).resize((611, 403)), quality=95, exif=exif)
    for side in (16, 40, 300):
        sample, crop = render(Transform(**RGB, crop_size=side), data, orientation, 0)
        assert psnr(sample, pillows(data, crop, side)) > 42


def test_the_inception_preset_trains_on_boxes_and_evaluates_on_the_centre():
    data = jpeg(300, 200)
    sample, crop = render(Transform.preset("inception", seed=3), data, 0, 0)
    expected = (pillows(data, crop, 224) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert np.abs(sample - expected.transpose(2, 0, 1)).mean() < 0.005
    centres = [Transform.preset(name, train=False)(data) for name in ("inception", "torchvision")]
    assert np.array_equal(*centres)
    with pytest.raises(
        ValueError, match="no preset 'resnet'; choose caffe, inception, torchvision"
    ):
        Transform.preset("resnet")


@pytest.mark.parametrize(
    "keys",
    [{"scale": 0.5}, {"scale": (1, 0.5)}, {"scale": (0, 1)}, {"scale": (8, 100)}, {"ratio": [1]}],
)
def test_a_range_that_cannot_work_raises(keys):
    with pytest.raises(ValueError, match=f"{next(iter(keys))}=.* a lower and an upper bound"):
        Transform(**keys)
