import io
import json
import random
import tracemalloc

import numpy as np
import pytest

from runner_tasks.femnist_reader import leaf as parser
from runner_tasks.femnist_reader.leaf import LeafError, read_writers
from runner_tasks.femnist_reader.store import as_floats
from tests.support.leaf_files import leaf


def read(text):
    return read_writers(io.BytesIO(text.encode() if isinstance(text, str) else text))


def assert_same(writers, document):
    assert [writer.name for writer in writers] == document["users"]
    for writer in writers:
        expected = document["user_data"][writer.name]
        assert as_floats(writer.x).tobytes() == np.array(expected["x"], np.float32).tobytes()
        assert writer.y.tolist() == expected["y"]


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}


@pytest.mark.parametrize("seed", range(30))
def test_spelling_key_order_and_block_edges_change_nothing(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(parser, "_BLOCK", rng.choice([7, 100, 5000]))
    monkeypatch.setattr(parser, "_SLICE", rng.choice([1, 9000, 1 << 20]))
    names = rng.sample(["x", "y", "f0_1", 'a"x', '"x": [', "é\\", "users", "]}"], 4)
    document = leaf({name: rng.randrange(4) for name in names}, seed) | {"hierarchies": ["x"]}
    text = json.dumps(
        shuffled(document, rng),
        indent=rng.choice([None, 0, 2, "\t"]),
        separators=rng.choice([(",", ":"), (" , ", " : ")]),
        ensure_ascii=rng.random() < 0.5,
    )
    text = text.replace("\n", rng.choice(["\n", "\r\n"]))
    text = text.replace("1.0", rng.choice(["1.0", "1", "1e0"]))
    writers = read(rng.choice(["", "\ufeff"]) + text)
    assert_same(writers, document)
    assert {writer.x.dtype.name for writer in writers} == {"uint8"}


def test_a_damaged_byte_gives_what_json_gives_or_an_error():
    rng = random.Random(0)
    text = json.dumps(leaf({"a": 2, "b": 1}))
    marks = [at for at, character in enumerate(text) if character in '[]{}":']
    refused = 0
    for _ in range(600):
        at = rng.choice(marks) + rng.randrange(2)
        damaged = text[:at] + rng.choice(["", *'[]{}",:1 ']) + text[at + rng.randrange(2) :]
        try:
            writers = read(damaged)
        except LeafError:
            refused += 1
        else:
            assert_same(writers, json.loads(damaged))
    assert 300 < refused < 600


@pytest.mark.parametrize("value", [0.5, 0.1234, -1 / 255, 256 / 255, 255])
def test_a_pixel_that_uint8_would_change_is_kept_as_float32(value):
    document = leaf({"a": 40})
    document["user_data"]["a"]["x"][39][5] = value
    (writer,) = read(json.dumps(document))
    assert writer.x.dtype == np.float32
    assert_same([writer], document)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda d, w: w["x"][30].pop(), r"x\[30\] has 783 values, not 784"),
        (lambda d, w: w["x"][0].append(w["x"][1].pop()), r"x\[0\] has 785"),
        (lambda d, w: w["x"].pop(), "x has 39 rows but y has 40"),
        (lambda d, w: d.update(num_samples=[1, 41, 1]), "num_samples says 41 but there are 40"),
        (lambda d, w: d.update(num_samples=[1]), "num_samples has 1 entries for 3"),
        (lambda d, w: w.update(x=[1.0] * 40), r"x\[0\] is not a list"),
        (lambda d, w: w.update(x=[[None] * 784] * 40), "x holds a pixel that is not"),
        (lambda d, w: w.update(x=[[1e300] * 784] * 40), "x holds a pixel that is not"),
        (lambda d, w: w.update(x=[[float("nan")] * 784] * 40), "x is broken JSON"),
        (lambda d, w: w.update(x=[["1"] * 784] * 40), "x is broken JSON"),
        (lambda d, w: w.update(y=[62] * 40), r"y\[0\] is 62"),
        (lambda d, w: w.update(y=["7"] * 40), r"y\[0\] is '7'"),
        (lambda d, w: w.pop("y"), "needs the lists x and y"),
        (lambda d, w: d["user_data"].pop("bad"), "listed in users but missing"),
        (lambda d, w: d["users"].remove("bad"), "in user_data but missing"),
        (lambda d, w: d["users"].append("bad"), "listed 2 times"),
    ],
)
def test_bad_data_names_the_writer(spoil, complaint):
    document = leaf({"first": 1, "bad": 40, "last": 1})
    spoil(document, document["user_data"]["bad"])
    with pytest.raises(LeafError, match=f"^writer bad: {complaint}"):
        read(json.dumps(document))


@pytest.mark.parametrize("cut", [3, 12, 500])
def test_a_cut_file_names_the_writer_that_it_ends_in(cut):
    with pytest.raises(LeafError, match=r"^writer b: .*broken JSON"):
        read(json.dumps(leaf({"a": 1, "b": 2}))[:-cut])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"", "broken JSON"),
        (b"<html>", "broken JSON"),
        (b"[1]", "needs the keys"),
        (b"[" * 100_000, "nests too deeply"),
        ('{"users": []}'.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(5),
)
def test_another_kind_of_file_is_refused(text, complaint):
    with pytest.raises(LeafError, match=complaint):
        read(text)


@pytest.mark.slow
def test_memory_stays_well_below_the_file():
    writer = leaf({"a": 20})["user_data"]["a"]
    data = dict.fromkeys(map(str, range(100)), writer)
    text = json.dumps({"users": [*data], "num_samples": [20] * 100, "user_data": data}).encode()
    tracemalloc.start()
    writers = read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(writers) == 100
    assert peak < len(text) / 2
