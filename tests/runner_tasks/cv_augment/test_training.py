"""The loader as a training uses it: ranks, resuming, the caller's own function and the cache."""

import json
import random
import shutil
import tempfile
import threading
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from runner import Refused
from runner_tasks.cv_augment import Loader, Transform
from tests.support.pictures import encoded, jpeg, opened, picture, psnr, write_files, write_tar

pytestmark = pytest.mark.slow

TRANSFORM = Transform(min_size=40, crop_size=16, scale=(0.2, 1), seed=4)
IMAGES = [jpeg(70, 50, seed) for seed in range(11)]


def loading(images=IMAGES, **options):
    options = {"transform": TRANSFORM, "batch_size": 2, "workers": 1, "shuffle": True, **options}
    return Loader(images, range(len(images)), **options)


def indices(batches, epoch=0):
    """Each batch's labels, once its samples have proved to be those of that index and epoch."""
    found = []
    for images, labels in batches:
        assert np.array_equal(images, [TRANSFORM(IMAGES[i], i, epoch) for i in labels])
        found.append(labels.tolist())
    return found


def test_ranks_get_parts_of_one_order_and_the_samples_of_one_process():
    [order] = indices(loading(batch_size=11))
    filled = [*order, order[0]]
    for rank in (0, 1):
        loader, own = loading(rank=rank, world_size=2, batch_size=4), filled[rank::2]
        assert indices(loader) == [own[:4], own[4:]] and len(loader) == 2


@pytest.mark.filterwarnings("ignore:skipped")
def test_unreadable_images_cost_no_rank_a_batch_and_leave_drop_lasts_whole():
    images = [b"" if index in (0, 1, 3, 5) else data for index, data in enumerate(IMAGES)]
    options = {"shuffle": False, "world_size": 2, "rank": 1, "workers": 2}
    assert indices(loading(images, **options)) == [[2], [7], [9]]
    # 8, 9 and 10 are in no rank's batch, so they stand in.
    assert indices(loading(images, **options, drop_last=True)) == [[9, 8], [10, 7]]
    with pytest.raises(ValueError, match="none of the images"):
        list(loading([b""] * 5, **options))


def test_a_state_gives_the_remaining_batches_and_then_the_next_epoch():
    with loading(world_size=2, rank=1) as loader:
        loader.epoch = 3
        states, batches = [loader.state_dict()], []
        for batch in loader:
            batches += indices([batch], 3)
            states.append(json.loads(json.dumps(loader.state_dict())))
        finished, following = loader.state_dict(), indices(loader, 4)
    with loading(world_size=2, rank=1, workers=2) as resumed:
        for done, state in enumerate(states):
            resumed.load_state_dict(state)
            assert (resumed.epoch, resumed.state_dict()) == (3, state)
            assert indices(resumed, 3) == batches[done:] and indices(resumed, 4) == following
        resumed.load_state_dict(finished)
        assert indices(resumed, 4) == following


def test_a_state_taken_after_leaving_a_loop_serves_other_ranks_and_batch_sizes():
    loader = loading(world_size=2)
    first, second = indices(islice(loader, 2))
    with loading(batch_size=11) as alone:
        [order] = indices(alone)
        alone.load_state_dict(loader.state_dict())
        assert first + second == order[:8:2] and indices(alone) == [order[8:]]


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (lambda: loading(IMAGES[:5]), "another dataset: its 11 images"),
        (lambda: loading(IMAGES[::-1]), "another dataset"),
        (lambda: Loader(IMAGES, [0] * 11), "another dataset"),
        (lambda: loading(seed=5), "taken with seed=4 and this loader has seed=5"),
        (lambda: loading(shuffle=False), "shuffle=True"),
    ],
)
def test_a_state_that_would_give_other_batches_is_refused(other, complaint):
    with pytest.raises(ValueError, match=complaint):
        other().load_state_dict(loading().state_dict())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"rank": 2, "world_size": 2}, "rank=2 must be from 0 to 1"),
        ({"rank": -1}, "rank=-1"),
        ({"world_size": 0}, "world_size"),
        ({"world_size": 6, "drop_last": True}, "drop_last leaves no batch"),
        ({"cache": "yes"}, "cache='yes'"),
    ],
)
def test_arguments_that_cannot_work_raise_at_once(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        loading(**options)


def test_a_function_gets_an_upright_rgb_image():
    (exif := Image.Exif())[0x0112] = 6
    images = [encoded(picture(9, 6).convert(mode), "PNG", exif=exif) for mode in ("RGB", "L")]
    [(samples, _)] = loading(images, transform=lambda image: image, shuffle=False)
    assert np.array_equal(samples, [np.rot90(opened(data).convert("RGB"), -1) for data in images])


def test_a_functions_generators_are_seeded_for_each_sample(tmp_path, add_to_path):
    stand_in = "import random\ndefault_generator = g = random.Random()\ng.manual_seed = g.seed"
    add_to_path(write_files(tmp_path, {"torch.py": stand_in.encode()}))

    def draws(image):
        import torch

        return [random.random(), np.random.random(), torch.default_generator.random()]

    def epochs(**options):
        with loading(transform=draws, **options) as loader:
            pairs = [[pair for batch in loader for pair in zip(*batch, strict=True)] for _ in "12"]
        return [{label: tuple(sample) for sample, label in each} for each in pairs]

    one = epochs()
    assert one == epochs(workers=2, batch_size=5, shuffle=False)
    numbers = [n for epoch in (*one, *epochs(seed=1)) for each in epoch.values() for n in each]
    assert len(set(numbers)) == 4 * 11 * 3


class Unloadable:
    def __call__(self, image): ...

    def __reduce__(self):
        return int, ("here",)


@pytest.mark.parametrize(
    ("function", "error", "complaint"),
    [
        (lambda image: 1 / (image.width - 8), RuntimeError, r"b\.jpg.*raised ZeroDivisionError"),
        (np.asarray, ValueError, r"\(9, 8, 3\) for .*b\.jpg.*, but .*\(9, 9, 3\) for .*a\.jpg"),
        (lambda image: None, RuntimeError, r"a\.jpg.*returned None, not an array"),
        (lambda image, lock=threading.Lock(): 0, TypeError, "can't be sent to a worker: .*lock"),  # noqa: B008
        (Unloadable(), TypeError, "a worker can't load the transform: ValueError"),
    ],
)
def test_a_function_that_fails_names_the_sample_or_the_cause(tmp_path, function, error, complaint):
    write_files(tmp_path, {"a.jpg": jpeg(9, 9), "b.jpg": jpeg(8, 9)})
    with pytest.raises(error, match=complaint):
        list(Loader(tmp_path, transform=function, workers=1))


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def cache_sizes(folder):
    """Of the files that this process holds open there. None of them may have a name."""
    assert not list(folder.iterdir())
    links = [Path(f"/proc/self/fd/{n}") for n in range(1024)]
    return [link.stat().st_size for link in links if str(folder) in str(link.resolve())]


def test_a_cache_spares_the_files_and_gives_the_same_samples_warm_or_cold(
    tmp_path, temporary, caplog
):
    images = [jpeg(700, 500, seed) for seed in range(5)]
    paths = sorted(
        write_files(tmp_path / "in", {f"{n}.jpg": images[n] for n in range(5)}).iterdir()
    )
    transform = Transform(crop_size=32, scale=(0.3, 1), dtype="uint8")
    options = {"transform": transform, "batch_size": 5, "cache": True, "workers": 2}
    with loading(paths, **options) as warm, loading(images, **options) as cold:
        assert "takes about 1.4 MB" in caplog.text  # 5 × 358 × 256 × 3
        next(iter(warm))  # leaving the loop ends the workers, and the cache stays
        assert cache_sizes(temporary) == [pytest.approx(5 * 358 * 256 * 3, rel=0.001)]
        shutil.rmtree(tmp_path / "in")
        cold.epoch = 1
        [(samples, labels)], [(expected, _)] = warm, cold
    assert np.array_equal(samples, expected) and not cache_sizes(temporary)
    assert psnr(samples, np.array([transform(images[i], i, 1) for i in labels])) > 40


@pytest.mark.parametrize("color", [True, False])
def test_a_cache_changes_no_plain_crop(color):
    transform, images = Transform(min_size=40, crop_size=32, color=color), [IMAGES[0], jpeg(20, 30)]
    with loading(images, transform=transform, cache=True, shuffle=False) as loader:
        for epoch in range(2):
            [(samples, _)] = loader
            assert np.array_equal(samples, [transform(images[i], i, epoch) for i in range(2)])


def test_a_function_gets_the_cached_size():
    [(sizes, _)] = loading(IMAGES[:1], transform=lambda image: image.size, cache=25)
    assert sizes.tolist() == [[35, 25]]


def test_a_cache_that_will_not_fit_is_refused_and_one_that_outgrows_its_room_stops(
    temporary, monkeypatch
):
    [(expected, _)] = loading(cache=True, batch_size=11)
    loader = loading(cache=True, batch_size=11)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30_000))
    with pytest.raises(Refused, match=r"takes about 0\.1 MB .* set TMPDIR"):
        loading(cache=True)
    with loader:
        [(samples, _)] = loader
        assert np.array_equal(samples, expected) and 20_000 < max(cache_sizes(temporary)) < 30_000


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_fields_follow_their_samples_past_an_unreadable_one(tmp_path, mode):
    members = {}
    for n, image in enumerate([IMAGES[0], b"<html>", *IMAGES[2:5]]):
        members |= {f"{n}.jpg": image, f"{n}.cls": b"%d" % n, f"{n}.json": b'{"n": %d}' % n}
        members |= {f"{n}.txt": f"café {n}".encode()} if n != 3 else {}
    shard, seen = write_tar(tmp_path / "a.tar", members, mode), []
    for _, labels, fields in Loader(shard, fields=["txt", "json"], shuffle=True, batch_size=3):
        assert fields["txt"] == [None if n == 3 else f"café {n}" for n in labels]
        assert fields["json"] == [{"n": n} for n in labels]
        seen += labels.tolist()
    assert sorted(seen) == [0, 2, 3, 4]
    with pytest.raises(ValueError, match="no sample has a field 'caption'"):
        Loader(shard, fields=["caption"])


def test_hugging_faces_rows_hold_bytes_or_a_path(tmp_path):
    file = write_files(tmp_path, {"b.jpg": IMAGES[1]}) / "b.jpg"
    rows = [{"bytes": IMAGES[0], "path": "gone.jpg"}, {"bytes": None, "path": str(file), "id": 7}]
    [(images, labels, fields)] = loading(rows, shuffle=False, fields=["id"])
    assert indices([(images, labels)]) == [[0, 1]] and fields == {"id": [None, 7]}
    with pytest.raises(ValueError, match="split is for a dataset's path"):
        loading(rows, split="train")


def test_a_state_follows_a_dataset_that_moved_but_not_another_split(tmp_path):
    files = {f"{split}/cat/{split}.jpg": IMAGES[0] for split in ("train", "val")}
    state = Loader(write_files(tmp_path / "a", files), split="train").state_dict()
    moved = (tmp_path / "a").rename(tmp_path / "b")
    Loader(moved, split="train").load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset"):
        Loader(moved, split="val").load_state_dict(state)
