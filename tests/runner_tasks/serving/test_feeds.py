"""From files, as people save them, to the tensors of a batch."""

import io
import json
import random
import re
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from runner import Input, Refused
from runner_tasks.serving import Review
from runner_tasks.serving.feeds import lines
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.feeds.samples import batch_at, read_samples
from runner_tasks.serving.protocols.paddle import parse_conf
from runner_tasks.serving.scheme import Variable
from runner_tasks.serving.service import read_conf
from runner_tasks.serving.settings import Data
from runner_tasks.serving.tensors import infer_inputs, stack, stack_all

CONF = """\
feed_var {
  name: "word_ids"
  alias_name: "words"
  is_lod_tensor: true
  feed_type: 0
  shape: -1
}
# A comment
fetch_var { name: "fc_2.tmp_2" alias_name: "prediction" fetch_type: 1 shape: [1, 2] }
"""
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines after": lambda text: text + "\n \n",
    "no last newline": lambda text: text.removesuffix("\n"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="feed"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Input(tmp_path / name)

    return save


def samples_of(data):
    return list(read_samples(data).samples)


def tensors(*batch):
    return stack_all(infer_inputs(batch), batch)


@pytest.mark.parametrize("how", SAVED.values(), ids=SAVED)
def test_files_read_the_same_however_they_were_saved(saved, how):
    feed = saved(how('{"x": [1, 2]}\n\n  \n{"x": [3, 4]}\n'))
    assert samples_of(Data(in_=feed)) == [{"x": [1, 2]}, {"x": [3, 4]}]
    text = Data(
        in_=saved(how("Good film!|1\n\nbad|0\n")), vocab=saved(how("good\n!\nbad\n"), "vocab")
    )
    assert [sample["words"].ids for sample in samples_of(text)] == [[0, 3, 1], [2]]
    assert read_conf(saved(how(CONF))) == parse_conf(CONF)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ('{"x": 1}\n{"x": \n', "line 2: .*one JSON object"),
        ('[{"x": 1}]', "line 1: each line must be one JSON object"),
        ("x,y\n1,2\n", "line 1: .*one JSON object"),
        ("A fine film|1\n", "IMDB text needs data.vocab"),
        ('{"x": 1}\n{"y": 1}', "sample 2 has the inputs y, but the first has x"),
        ('{"x": 1}'.encode("utf-16"), "save it as UTF-8"),
        ('{"x": ' + "[" * 40 + "]" * 40 + "}", "nested more than 32 deep"),
        ('{"x": ' + "[" * 10**5, "nested more than 32 deep"),
    ],
    ids=range(9),
)
def test_a_bad_feed_is_refused_with_its_cause(saved, content, words):
    with pytest.raises(Refused, match=words):
        samples_of(Data(in_=saved(content)))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"x": 1}', "leave data.vocab out"),
        (" |1", "the review is empty"),
        ("review|label", "no header"),
        ('"Good"|"1"', "or quotes"),
    ],
)
def test_bad_imdb_text_is_refused(saved, line, words):
    with pytest.raises(Refused, match=f"line 1: .*{words}"):
        samples_of(Data(in_=saved(line), vocab=saved("good\n", "vocab")))


def test_a_feed_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(lines, "MAX_INPUT_BYTES", 2**20)
    with pytest.raises(Refused, match="is over 1 MiB"):
        samples_of(Data(in_=saved('{"x": 1}\n' * 2**17)))


def test_reviews_are_tokenised_as_splitting_at_each_mark_would():
    generator = random.Random(0)
    pieces = [*"ab;,.?!()| \t\u00a0É", "<br />", "<BR />"]
    vocabulary = {token: n for n, token in enumerate(["a", "b", "ab", "é", *";,.?!()|\t"])}
    for _ in range(500):
        review = "a" + "".join(generator.choices(pieces, k=12))
        parts = re.split(r"([;,.?!()\s])", review.lower().replace("<br />", " ").strip())
        expected = [vocabulary.get(part, 13) for part in parts if part not in ("", " ")]
        assert Review(f"{review}|1", vocabulary).ids == expected


def test_an_id_is_the_line_and_an_unknown_token_the_number_of_distinct_entries(saved):
    data = Data(in_=saved("a b c|1"), vocab=saved("a\nb\na\n\nb\n", "vocab"))
    assert samples_of(data)[0]["words"].ids == [2, 4, 3]


def test_batches_wrap_round():
    assert batch_at("abc", 2, 5) == list("cabca")


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [([1], [2], "int64"), ([1], [2.5], "float32"), ("a", "b", "str"), (True, False, "bool")],
)
def test_a_type_is_what_all_the_samples_suggest(first, second, dtype):
    (tensor,) = tensors({"x": first}, {"x": second})
    assert (tensor.variable.dtype, tensor.array.tolist()) == (dtype, [first, second])


def test_sequences_go_end_to_end_with_a_lod():
    (tensor,) = tensors({"w": [1, 2, 3], "w.lod": [0, 3]}, {"w": [4], "w.lod": [0, 1]})
    assert (tensor.array.tolist(), tensor.lod) == ([[1], [2], [3], [4]], (0, 3, 4))


def test_a_flat_sample_takes_its_declared_shape_and_type():
    tensor = stack(Variable("x", "x", "float64", (2, 2)), [{"x": [1, 2, 3, 4]}])
    assert (tensor.array.tolist(), tensor.array.dtype) == ([[[1, 2], [3, 4]]], "float64")


@pytest.mark.parametrize(
    ("dtype", "values", "words"),
    [
        ("int64", [[1.5]], "can't represent"),
        ("uint8", [[256]], "can't represent"),
        ("float32", [[1e39]], "can't represent"),
        ("float32", [[1, None]], "more than numbers"),
        ("float32", [[[1], [2, 3]]], "is no float32 tensor"),
        ("float32", [[1], [2, 3]], "differ in shape"),
        ("str", [["a", 1]], "more than text"),
    ],
)
def test_a_value_is_never_changed_to_fit(dtype, values, words):
    with pytest.raises(ValueError, match=words):
        stack(Variable("x", "x", dtype), [{"x": value} for value in values])


def test_a_conf_names_and_types_the_variables(saved, tmp_path):
    saved(CONF, "serving_client_conf.prototxt")
    saved(b"\xff", "serving_client_conf.stream.prototxt")
    conf = read_conf(Input(tmp_path))
    assert conf.inputs == (Variable("words", "word_ids", "int64", (-1,), lod=True),)
    assert conf.outputs == (Variable("prediction", "fc_2.tmp_2", "float32", (1, 2)),)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no feed_var"),
        ('feed_var {\n name: "x"\n shape: wide }', "3:9"),
        ('feed_var { name: "x" feed_type: 11 }', "unsupported type 11"),
    ],
)
def test_a_bad_conf_is_refused(saved, text, words):
    with pytest.raises(Refused, match=f"is no Paddle Serving conf: .*{words}"):
        read_conf(saved(text))


def test_a_feed_is_not_held_in_memory(saved):
    feed = saved((json.dumps({"x": [0.123456] * 1000}) + "\n") * 300)
    tracemalloc.start()
    try:
        samples = read_samples(Data(in_=feed)).samples
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(samples), samples[-1]) == (300, {"x": [0.123456] * 1000})
    assert peak < feed.files()[0].size / 4


def test_a_line_names_a_file_beside_the_feed(saved):
    saved(b"\xff\xd8", "a.jpg")
    assert samples_of(Data(in_=saved('{"image": {"file": "a.jpg"}}'))) == [{"image": b"\xff\xd8"}]
    with pytest.raises(Refused, match=r"line 1: can't read .*b\.jpg"):
        samples_of(Data(in_=saved('{"image": {"file": "b.jpg"}}')))
    piped = Input("pipe:cat " + str(saved('{"image": {"file": "a.jpg"}}').path))
    with pytest.raises(Refused, match="works only in a local file"):
        samples_of(Data(in_=piped))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_each_row_of_named_arrays_is_a_sample(tmp_path, save):
    save(tmp_path / "feed.npz", x=np.arange(4, dtype=">i2").reshape(2, 2), text=["a", "bé"])
    samples = samples_of(Data(in_=Input(tmp_path / "feed.npz")))
    found = [(one.variable.dtype, one.array.tolist()) for one in tensors(*samples)]
    assert found == [("int16", [[0, 1], [2, 3]]), ("str", ["a", "bé"])]


def test_unnamed_arrays_follow_each_other_under_data_field(tmp_path):
    for name, rows in {"a": [1, 2], "b": [], "c": [3]}.items():
        np.save(tmp_path / name, np.array(rows))
    feed = read_samples(Data(in_=Input(tmp_path), field="x"))
    assert (list(feed.samples), feed.unnamed) == ([{"x": 1}, {"x": 2}, {"x": 3}], True)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.ones(3), "y": np.ones(2)}, "differ in their number of rows: x has 3, y has 2"),
        ({"x": np.array([{}])}, "never unpickled"),
        ({"x": np.float32(1)}, "is a single value"),
        ({"x": np.ones(2, complex)}, "not an array of real numbers"),
        ({"x": np.ones((0, 3))}, "has no rows"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, words):
    np.savez(tmp_path / "feed.npz", **arrays)
    with pytest.raises(Refused, match=words):
        read_samples(Data(in_=Input(tmp_path / "feed.npz")))


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_a_cut_array_file_is_refused(tmp_path, saved, name, save):
    save(tmp_path / name, np.ones((4, 4)))
    content = (tmp_path / name).read_bytes()
    for end in range(0, len(content), 13):
        with pytest.raises(Refused, match=r"damaged|neither"):
            read_samples(Data(in_=saved(content[:end], name)))


@pytest.mark.slow
def test_images_come_from_a_folder_or_a_wds_resize_run_and_rows_from_cv_augment(run_task, tmp_path):
    (folder := tmp_path / "photos" / "cats").mkdir(parents=True)
    for shade in range(3):
        Image.new("RGB", (300, 300), (100 * shade, 0, 0)).save(folder / f"{shade}.png")
    stored = [{"image": path.read_bytes()} for path in sorted(folder.iterdir())]
    assert samples_of(Data(in_=Input(folder.parent))) == stored

    resized = run_task("wds_resize", {"data.in": folder.parent, "workers": 1})
    images = [
        Image.open(io.BytesIO(one["image"])) for one in samples_of(Data(in_=Input(resized.path)))
    ]
    assert [round(image.getpixel((0, 0))[0], -1) for image in images] == [0, 100, 200]

    augmented = run_task("cv_augment", {"data.in": folder.parent, "workers": 1, "batch_size": 2})
    batches = [np.load(path) for path in sorted(augmented.path.rglob("batches/images-*.npy"))]
    rows = [one["image"] for one in samples_of(Data(in_=Input(augmented.path)))]
    np.testing.assert_array_equal(rows, np.concatenate(batches))


def test_made_up_prompts_follow_the_seed_and_no_two_start_alike():
    def prompts(seed):
        feed = read_samples(Data(prompt_words=5), Reading(prompts=3000, seed=seed))
        return [sample["prompt"].split() for sample in feed.samples]

    first = prompts(0)
    assert {len(words) for words in first} == {5}
    assert len({words[0] for words in first}) == 3000
    assert first == prompts(0) != prompts(1)
