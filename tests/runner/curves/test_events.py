"""Event files that tensorboardX encodes, whole and damaged."""

import random
import struct
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboardX.proto.tensor_pb2 import TensorProto
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import histogram, image, scalar, text

from runner.curves.readers.events import EventFile
from tests.support.logs import framed, scalars


def mixed_records(seed, count=12):
    """Returns records, and for each the points in it."""
    chance, records, points = random.Random(seed), [], []
    others = [
        image("picture", np.zeros((3, 4, 4), np.uint8)),
        histogram("weights", np.arange(5.0), bins=3),
        text("words", "0.5"),
    ]
    for _ in range(count):
        step = chance.choice([0, 1, 300, -1, 2**40])
        tag, value = chance.choice(["loss", "val/größe"]), float(np.float32(chance.gauss(0, 9)))
        is_scalar = chance.random() < 0.7
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
        records.append(framed(summary if is_scalar else chance.choice(others), step))
        points.append([(tag, step, value)] * is_scalar)
    return records, points


def read(*pieces):
    reader = EventFile(Path("/logs/events.out.tfevents.1"))
    return [point for piece in pieces for point in reader.feed(piece)], reader.problem


@pytest.mark.parametrize("seed", range(3))
def test_torn_at_any_byte_it_has_the_whole_records_and_carries_on(seed):
    records, points = mixed_records(seed)
    data, ends = b"".join(records), list(accumulate(map(len, records)))
    for cut in range(len(data) + 1):
        whole = [p for end, each in zip(ends, points, strict=True) if end <= cut for p in each]
        assert read(data[:cut]) == (whole, "")
        assert read(data[:cut], data[cut:]) == ([p for each in points for p in each], "")


@pytest.mark.parametrize("seed", range(3))
def test_a_flipped_bit_never_gives_a_wrong_point(seed):
    records, points = mixed_records(seed)
    chance = random.Random(seed)
    for index, record in enumerate(records):
        for place in (chance.randrange(12), chance.randrange(12, len(record))):
            damaged = bytearray(record)
            damaged[place] ^= 1 << chance.randrange(8)
            found, problem = read(b"".join([*records[:index], damaged, *records[index + 1 :]]))
            # Without its length, the next record can't be found.
            kept = points[:index] + points[index + 1 :] * (place >= 12)
            assert (found, bool(problem)) == ([p for each in kept for p in each], True)


def test_tensorflow_2_writes_its_scalars_as_tensors():
    def tensor(tag, plugin, step, **content):
        metadata = plugin and SummaryMetadata(plugin_data={"plugin_name": plugin})
        value = Summary.Value(tag=tag, tensor=TensorProto(**content), metadata=metadata)
        return framed(Summary(value=[value]), step)

    assert read(
        tensor("loss", "scalars", 0, dtype=1, tensor_content=struct.pack("<f", 0.5)),
        tensor("loss", None, 1, dtype=1, float_val=[0.25]),
        tensor("loss", None, 2, dtype=2, double_val=[0.1]),
        tensor("count", "scalars", 2, dtype=9, int64_val=[7]),
        tensor("weights", "histograms", 2, dtype=1, float_val=[1]),
        framed(scalar("zero", 0), 0),
    ) == (
        [("loss", 0, 0.5), ("loss", 1, 0.25), ("loss", 2, 0.1), ("count", 2, 7), ("zero", 0, 0)],
        "",
    )


def test_a_huge_record_is_passed_over(run):
    length = struct.pack("<Q", 5 << 20)
    huge = length + struct.pack("<I", masked_crc32c(length)) + bytes((5 << 20) + 4)
    run.write("events.out.tfevents.1", scalars("a", [(0, 1)]) + huge + scalars("a", [(1, 2)]))
    assert (run.finish(), run.warnings) == ({"a": [(0, 1), (1, 2)]}, [])


def test_several_folders_go_in_front_though_the_second_comes_later(run):
    run.write("logs/train/events.out.tfevents.1", scalars("loss", [(0, 4), (1, 3)]))
    assert run.poll() == {"loss": [(0, 4), (1, 3)]}
    run.write("logs/validation/events.out.tfevents.1", scalars("loss", [(1, 5)]))
    run.write("logs/train/events.out.tfevents.2", scalars("loss", [(2, 2)]))
    run.write("logs/other/events.out.tfevents.3", "no event file at all")

    assert run.finish() == {"train/loss": [(0, 4), (1, 3), (2, 2)], "validation/loss": [(1, 5)]}
    assert ["files/logs/other/" in each for each in run.warnings] == [True]
