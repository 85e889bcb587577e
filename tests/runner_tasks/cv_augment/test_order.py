import random

import pytest

from runner_tasks.cv_augment.order import Sampler


def ranks(samples, batch_size, world_size, drop_last=False, start=0):
    """Each rank's batches of indices."""
    samplers = [
        Sampler(samples, batch_size, True, 0, rank, world_size, drop_last)
        for rank in range(world_size)
    ]
    batches = [
        [each.order(1).take(batch, mode="wrap").tolist() for batch in each.batches(start)]
        for each in samplers
    ]
    assert [each.count(start) for each in samplers] == [len(own) for own in batches]
    return batches


def in_turns(batches):
    flat = [[index for batch in own for index in batch] for own in batches]
    return [index for turn in zip(*flat, strict=True) for index in turn]


@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_share_one_order_evenly_and_resume_anywhere(drop_last):
    chance = random.Random(0)
    for _ in range(200):
        samples, size, world = chance.randint(1, 40), chance.randint(1, 6), chance.randint(1, 5)
        [[order]] = ranks(samples, samples, 1)
        assert sorted(order) == [*range(samples)]
        batches = ranks(samples, size, world, drop_last)
        assert len({tuple(map(len, own)) for own in batches}) == 1
        if drop_last:
            assert in_turns(batches) == order[: samples - samples % (size * world)]
            assert all(len(batch) == size for batch in batches[0])
        else:
            assert in_turns(batches) == (order * 5)[: samples + -samples % world]
        done = chance.randint(0, len(batches[0]))
        start = min(done * size * world, samples)
        assert ranks(samples, size, world, drop_last, start) == [own[done:] for own in batches]
        assert in_turns(ranks(samples, 2, 3, start=start))[: samples - start] == order[start:]
