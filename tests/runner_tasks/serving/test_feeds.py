"""From files, as people save them, to the tensors of a batch."""

import random
import re

import pytest

from runner import Input, Refused
from runner_tasks.serving import Review, samples
from runner_tasks.serving.protocols.paddle import parse_conf
from runner_tasks.serving.samples import batch_at, read_samples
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


def tensors(*batch):
    return stack_all(infer_inputs(batch), batch)


@pytest.mark.parametrize("how", SAVED.values(), ids=SAVED)
def test_files_read_the_same_however_they_were_saved(saved, how):
    feed = saved(how('{"x": [1, 2]}\n\n  \n{"x": [3, 4]}\n'))
    assert read_samples(Data(in_=feed)) == [{"x": [1, 2]}, {"x": [3, 4]}]
    text = Data(
        in_=saved(how("Good film!|1\n\nbad|0\n")), vocab=saved(how("good\n!\nbad\n"), "vocab")
    )
    assert [sample["words"].ids for sample in read_samples(text)] == [[0, 3, 1], [2]]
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
        read_samples(Data(in_=saved(content)))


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
        read_samples(Data(in_=saved(line), vocab=saved("good\n", "vocab")))


def test_a_feed_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(samples, "MAX_INPUT_BYTES", 2**20)
    with pytest.raises(Refused, match="is over 1 MiB"):
        read_samples(Data(in_=saved('{"x": 1}\n' * 2**17)))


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
    assert read_samples(data)[0]["words"].ids == [2, 4, 3]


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
