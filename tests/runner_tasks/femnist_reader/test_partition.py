import numpy as np
import pytest

from runner_tasks.femnist_reader.partition import deal
from runner_tasks.femnist_reader.stats import classes_by_client
from runner_tasks.femnist_reader.store import Part


def dealt(train, scheme, clients, alpha=0.5, seed=0, test=()):
    labels = {"train": np.asarray(train, int), "test": np.asarray(test, int)}
    parts = [Part(split, 0, ["w"], [len(own)]) for split, own in labels.items()]
    return deal(parts, labels, scheme, clients, alpha, seed)


def groups(partition, split="train"):
    pieces = np.split(partition.rows[split], np.cumsum(partition.samples[split])[:-1])
    return [piece.tolist() for piece in pieces]


@pytest.mark.parametrize("seed", range(40))
def test_every_sample_has_one_client_and_every_client_a_sample(seed):
    random = np.random.default_rng(seed)
    train, test = (random.integers(random.integers(1, 63), size=size) for size in (80, seed))
    clients = random.choice([1, 2, 30, 79, 80])
    scheme, alpha = random.choice(["iid", "dirichlet"]), random.choice([1e-6, 0.01, 1, 1e9])
    partition = dealt(train, scheme, clients, alpha, seed, test)
    assert len(partition.clients) == clients and all(groups(partition))
    assert sorted(partition.rows["train"]) == [*range(80)]
    assert sorted(partition.rows["test"]) == [*range(seed)]


@pytest.mark.parametrize("scheme", ["iid", "dirichlet"])
def test_the_seed_decides_and_the_test_split_does_not(scheme):
    train = np.arange(200) % 7
    first = groups(dealt(train, scheme, 5))
    assert first == groups(dealt(train, scheme, 5, test=[1, 2]))
    assert first != groups(dealt(train, scheme, 5, seed=1))


def test_iid_clients_are_alike_though_the_samples_come_sorted():
    train = np.arange(4).repeat(2501)
    counts = classes_by_client(dealt(train, "iid", 10), train)[:, :4]
    assert set(counts.sum(axis=1)) == {1000, 1001}
    assert np.abs(counts - 250).max() < 4 * np.sqrt(1000 * 0.25 * 0.75)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 10])
def test_dirichlet_shares_have_the_distributions_moments(alpha):
    train, clients = np.arange(62).repeat(500), 8
    partitions = [dealt(train, "dirichlet", clients, alpha, seed) for seed in range(20)]
    shares = np.hstack([classes_by_client(each, train) / 500 for each in partitions])
    variance = (clients - 1) / (clients**2 * (clients * alpha + 1))
    error = np.sqrt(variance / shares.shape[1])
    assert np.abs(shares.mean(axis=1) - 1 / clients).max() < 4 * error
    assert shares.var() == pytest.approx(variance, rel=0.06)
    assert abs(np.corrcoef(shares[:, ::2].ravel(), shares[:, 1::2].ravel())[0, 1]) < 0.06


def test_a_clients_test_samples_follow_its_training_classes():
    labels = np.arange(62).repeat(50)
    partition = dealt(labels, "dirichlet", 5, 0.1, test=labels)
    for train, test in zip(groups(partition), groups(partition, "test"), strict=True):
        ours, theirs = (np.bincount(labels[rows], minlength=62) for rows in (train, test))
        assert np.abs(ours - theirs).max() <= 1


def test_fewer_clients_than_writers_get_whole_writers():
    parts = [Part("train", 0, [*"abc"], [2, 2, 2]), Part("test", 0, [*"zca"], [1, 1, 1])]
    labels = {"train": np.zeros(6, int), "test": np.zeros(3, int)}
    partition = deal(parts, labels, "writer", 2, 0.5, 0)
    held = [sorted("aabbcc"[row] for row in rows) for rows in groups(partition)]
    assert sorted(map(len, held)) == [2, 4] and not set(held[0]) & set(held[1])
    for names, rows in zip(held, groups(partition, "test"), strict=True):
        assert {"zca"[row] for row in rows} == set(names) - {"b"}
    with pytest.raises(ValueError, match="clients=4 is more than the 3 writers"):
        deal(parts, labels, "writer", 4, 0.5, 0)
