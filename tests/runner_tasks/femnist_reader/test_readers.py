import multiprocessing
import operator
import pickle
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import runner
from runner_tasks.femnist_reader import Femnist
from tests.support.leaf_files import leaf, oracle, plain, save

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    root = tmp_path_factory.mktemp("femnist")
    train = save(root / "leaf", "train", 5, leaf({"b": 5, "empty": 0, "a": 3, "c": 7}, 1))
    test = save(root / "leaf", "test", 5, leaf({"z": 2, "b": 1}, 2))
    save(root / "leaf", "train", 10, leaf({"empty": 0}))
    record = runner.run("femnist_reader", {"data.in": root / "leaf", "outputs": root / "out"})
    return Femnist(record.path), oracle(train), oracle(test)


def writer_of(samples, writers):
    return next(name for name, own in writers.items() if own == samples)


def test_each_call_draws_a_writer_afresh_and_never_an_empty_one(converted):
    data, train, _ = converted
    reader = data.train(5, 10, 32, False, seed=0)
    drawn = Counter(writer_of(plain(reader()), train) for _ in range(300))
    assert drawn.keys() == {"a", "b", "c"}
    assert min(drawn.values()) > 70


def test_a_sample_is_784_floats_of_its_own_and_an_int(converted):
    x, y = next(converted[0].train(5, 1, 1, False)())
    assert (type(x), x.shape, x.dtype, x.flags.writeable) == (np.ndarray, (784,), "float32", True)
    assert type(y) is int


@pytest.mark.parametrize(("steps", "batch"), [(1, 2), (4, 5)])
def test_count_by_step_yields_exactly_that_many_wrapping_round(converted, steps, batch):
    data, train, _ = converted
    whole = plain(data.train(5, steps, batch, False, seed=3)())
    assert whole in train.values()
    assert plain(data.train(5, steps, batch, True, seed=3)()) == (whole * 20)[: steps * batch]


def test_a_seed_repeats_the_draws_and_unseeded_copies_differ(converted):
    def sizes(reader):
        return [len(list(reader())) for _ in range(40)]

    data = converted[0]
    assert sizes(data.train(5, 1, 1, False, 1)) == sizes(data.train(5, 1, 1, False, 1))
    assert sizes(data.train(5, 1, 1, False, 1)) != sizes(data.train(5, 1, 1, False, 2))
    unseeded = pickle.dumps(data.train(5, 1, 1, False))
    assert sizes(pickle.loads(unseeded)) != sizes(pickle.loads(unseeded))


def test_test_yields_everything_in_file_order_whatever_else_it_is_given(converted):
    data, _, test = converted
    reader = data.test(5, inner_step=1, batch_size=1, count_by_step=True)
    assert plain(reader()) == plain(reader()) == plain(data.test(5)()) == test["z"] + test["b"]


def test_a_writers_arrays_are_read_only_views_of_the_file(converted):
    data, train, _ = converted
    assert (data.trainers, data.writers(5), data.writers(5, "test")) == ([5, 10], [*train], [*"zb"])
    x, y = data.arrays(5, "a")
    assert isinstance(x, np.memmap)
    assert (x.dtype, x.flags.owndata, x.flags.writeable) == ("uint8", False, False)
    assert plain(zip((x / 255).astype(np.float32), y, strict=True)) == train["a"]


def test_it_can_be_passed_to_a_worker_process(converted):
    data = converted[0]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        x, _ = pool.submit(operator.methodcaller("arrays", 5, "c"), data).result()
    assert np.array_equal(x, data.arrays(5, "c")[0])
    assert len(data.client("c")[1]) == 7 and len(pickle.dumps(data)) < 2000


def test_what_is_unknown_is_named(converted, tmp_path):
    data = converted[0]
    with pytest.raises(ValueError, match="known trainers: 5, 10"):
        data.train(1, 1, 1, False)
    with pytest.raises(ValueError, match=r"10 has no test file; known trainers: 5$"):
        data.test(10)
    with pytest.raises(ValueError, match="no writer of trainer 10 has any"):
        data.train(10, 1, 1, False)
    with pytest.raises(ValueError, match="no writer 'q'"):
        data.arrays(5, "q")
    with pytest.raises(IndexError, match="no client 3; the 3 clients"):
        data.client(3)
    with pytest.raises(ValueError, match="no client named 'empty'"):
        data.client("empty")
    with pytest.raises(ValueError, match="split='val'"):
        data.client(0, "val")
    with pytest.raises(FileNotFoundError, match="not a finished femnist_reader run"):
        Femnist(tmp_path)


def test_a_run_without_stored_clients_has_one_for_each_writer():
    run = Path(__file__).parents[2] / "stored/format-1/femnist_reader/v0001"
    data = Femnist(run)
    assert (data.partition, data.clients) == ("writer", ["w"])
    for split in ("train", "test"):
        x, y = data.client(0, split)
        assert x.dtype == np.float32
        assert np.allclose(x * 255, np.load(run / f"arrays/{split}-0-x.npy"))
        assert np.array_equal(y, np.load(run / f"arrays/{split}-0-y.npy"))
