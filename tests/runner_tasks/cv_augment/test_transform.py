"""One image at a time, with OpenCV and numpy as the oracle."""

import pickle
import random
import subprocess
import sys
from collections import Counter
from itertools import permutations

import cv2
import numpy as np
import pytest
from PIL import Image

from runner_tasks.cv_augment import Transform
from runner_tasks.cv_augment.crops import random_crop
from runner_tasks.cv_augment.transform import render
from tests.support.opencv_transform import cropped, distance, resized
from tests.support.pictures import encoded, jpeg, opened, picture, psnr

SMALL = {"min_size": 40, "crop_size": 32}
PHOTO = jpeg()


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (300, 300), (90, 70), (3000, 100)])
@pytest.mark.parametrize("color", [True, False])
@pytest.mark.parametrize("train", [True, False])
def test_every_shape_matches_opencv(size, color, train):
    data = jpeg(*size)
    for index in range(4):
        sample, crop = render(Transform(color=color, train=train), data, index, 0)
        expected = cropped(resized(data, color=color), 224, *(crop if train else ()))
        assert distance(sample, expected.transpose(2, 0, 1)) < 0.1
    assert sample.dtype == np.float32 and sample.flags.c_contiguous and sample.flags.writeable


@pytest.mark.slow
def test_real_photos_match_opencv(shared):
    transform = Transform(transpose=(0, 1, 2))
    paths = [*sorted((shared / "data/photos").iterdir()), *(shared / "data/exif").glob("*.jpg")]
    for index, path in enumerate(paths):
        sample, crop = render(transform, data := path.read_bytes(), index, 0)
        assert distance(sample, cropped(resized(data), 224, *crop)) < 0.1, path


def test_any_geometry_matches_opencv():
    chance = random.Random(0)
    for index in range(150):
        sides = [chance.choice([1, 2, chance.randint(3, 200)]) for _ in range(2)]
        noise = np.random.default_rng(index).integers(0, 256, (*sides, 3), np.uint8)
        data, min_size = encoded(Image.fromarray(noise), "PNG"), chance.randint(1, 40)
        side = chance.randint(1, min_size)
        transform = Transform(min_size=min_size, crop_size=side, transpose=(0, 1, 2))
        sample, crop = render(transform, data, index, 0)
        assert distance(sample, cropped(resized(data, min_size), side, *crop)) <= 1


@pytest.mark.slow
def test_a_sliver_is_not_resized_whole():
    data = encoded(Image.new("RGB", (5_000_000, 1), (30, 20, 10)), "PNG")  # or 1.3 TB
    assert (Transform(transpose=(0, 1, 2))(data, 0) == [10, 20, 30]).all()


@pytest.mark.parametrize("transpose", list(permutations(range(3))))
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_axes_channels_mean_and_std_follow_in_that_order(transpose, dtype):
    keys = {**SMALL, "train": False, "transpose": transpose, "channel_swap": [1, 2, 0]}
    levels = Transform(**keys, dtype="uint8")(PHOTO)
    expected = cropped(resized(PHOTO, 40), 32)[..., [1, 2, 0]]
    assert levels.dtype == np.uint8 and distance(levels, expected.transpose(transpose)) < 0.1
    untransposed = levels.transpose(np.argsort(transpose)).astype(np.float32)
    image = np.random.default_rng(0).uniform(0, 255, (32, 32, 3)).astype(np.float32)
    for mean, std in [(100, None), ([104, 117, 124], [50, 60, 70]), (None, 255), (image, 2)]:
        given = image.transpose(transpose) if mean is image else mean
        sample = Transform(**keys, mean=given, std=std, dtype=dtype)(PHOTO)
        wanted = (untransposed - np.float32(0 if mean is None else mean)) / np.float32(std or 1)
        assert sample.dtype == dtype
        assert np.array_equal(sample, wanted.transpose(transpose).astype(dtype))


def test_grey_takes_a_flat_mean_image():
    sample = Transform(**SMALL, color=False, train=False, mean=np.eye(32))(PHOTO)
    assert distance(sample, cropped(resized(PHOTO, 40, False), 32)[None, ..., 0] - np.eye(32)) < 0.1


@pytest.mark.parametrize("color", [True, False])
def test_antialias_matches_pillow(color):
    data = encoded(picture(300, 200).resize((1500, 1100)), quality=95)
    transform = Transform(antialias=True, color=color, transpose=(0, 1, 2))
    sample, crop = render(transform, data, 3, 0)
    image = opened(data).convert("RGB" if color else "L").resize((349, 256), Image.BICUBIC)
    assert psnr(sample, cropped(np.atleast_3d(image)[..., ::-1], 224, *crop)) > 45


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_bytes_an_array_and_a_pillow_image_give_the_same_sample(antialias, mode):
    data, transform = encoded(picture(90, 70).convert(mode), "PNG"), Transform(antialias=antialias)
    array = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    strided = array[::-1].copy()[::-1]
    for image in (bytearray(data), array, strided, opened(data)):
        assert np.array_equal(transform(image, 5), transform(data, 5))


def test_crops_are_uniform_and_depend_on_seed_epoch_and_index():
    crops = [random_crop((12, 10), 8, 0, 0, index) for index in range(6000)]
    seen = Counter(crops)
    assert set(seen) == {(x, y, flip) for x in range(5) for y in range(3) for flip in (0, 1)}
    assert all(150 < count < 250 for count in seen.values())
    for seed, epoch in ((1, 0), (0, 1)):
        others = [random_crop((12, 10), 8, seed, epoch, index) for index in range(6000)]
        assert 150 < sum(map(tuple.__eq__, crops, others)) < 250  # one in 30, by chance


def test_without_an_index_it_draws_from_the_generator_that_pytorch_seeds():
    transform = pickle.loads(pickle.dumps(Transform(**SMALL)))

    def epoch(seed):
        random.seed(seed)
        return [transform(PHOTO).tobytes() for _ in range(8)]

    assert epoch(1) == epoch(1) != epoch(2)
    assert len(set(epoch(1))) > 4


@pytest.mark.slow
def test_the_library_imports_neither_torch_nor_hydra(tmp_path, add_to_path):
    (tmp_path / "torch.py").touch()  # an optional import would find this
    add_to_path(tmp_path)
    script = "from runner_tasks.cv_augment import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "hydra", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"crop_size": 257}, "larger than min_size"),
        ({"min_size": 10**6}, "from 1 to 8192"),
        ({"transpose": (0, 1, 1)}, "transpose"),
        ({"channel_swap": (1, 2, 3)}, "channel_swap"),
        ({"channel_swap": (2, 1, 0), "color": False}, "channel_swap"),
        ({"mean": (1, 2)}, r"mean has the shape \(2,\)"),
        ({"mean": (1, 2, 3), "color": False}, "mean has the shape"),
        ({"mean": np.zeros((224, 224, 3))}, r"sample's shape, \(3, 224, 224\)"),
        ({"mean": np.nan}, "finite"),
        ({"std": (1, 0, 1)}, "above 0"),
        ({"dtype": "uint8", "mean": 0}, "uint8"),
        ({"dtype": "uint8", "std": 1}, "uint8"),
        ({"dtype": "int8"}, "float16"),
    ],
)
def test_keys_that_cannot_work_raise_at_once(keys, complaint):
    with pytest.raises(ValueError, match=complaint):
        Transform(**keys)


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        (b"<html>", "not an image"),
        (PHOTO[:2000], "truncated image"),
        (np.zeros((9, 9, 3)), "must be uint8.* not float64"),
        (np.zeros((3, 9, 9), np.uint8), r"must be uint8.*\(3, 9, 9\)"),
    ],
    ids=list("abcd"),
)
def test_what_is_no_image_raises(image, complaint):
    with pytest.raises(ValueError, match=complaint):
        Transform()(image)
