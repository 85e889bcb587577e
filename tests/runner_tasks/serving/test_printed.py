"""numpy is the oracle: whatever it prints must come back as the array."""

import json
import random
import sys

import numpy as np
import pytest

from runner_tasks.serving import Fault
from runner_tasks.serving.protocols.printed import parse_value


def random_array(generator):
    shape = generator.integers(1, 6, generator.integers(1, 5))
    dtype = generator.choice(["float32", "float64", "float16", "int64", "uint8", "bool"])
    if "float" not in dtype:
        return generator.integers(-(2**62), 2**62, shape).astype(dtype)
    values = generator.normal(size=shape) * 10.0 ** generator.integers(-4, 4)
    if generator.random() < 0.3:
        values = values.round()
    if generator.random() < 0.3:
        values.flat[generator.integers(values.size)] = generator.choice([np.nan, np.inf, -np.inf])
    return values.astype(dtype)


@pytest.mark.parametrize("legacy", [False, "1.21"])
@pytest.mark.parametrize("printed", [str, repr, lambda array: str(array.tolist())])
def test_every_printed_array_comes_back_exactly(printed, legacy):
    generator = np.random.default_rng(0)
    with np.printoptions(threshold=sys.maxsize, floatmode="unique", legacy=legacy):
        for _ in range(200):
            array = random_array(generator)
            parsed = np.array(parse_value(printed(array)), array.dtype)
            np.testing.assert_array_equal(parsed, array, printed(array), strict=True)


def test_printed_text_comes_back_exactly():
    generator = random.Random(0)
    for _ in range(200):
        words = ["".join(generator.choices("a1 ,.[]('\"\\\né猫", k=4)) for _ in range(3)]
        for text in (str(np.array(words)), repr(np.array(words)), str(words)):
            assert parse_value(text) == words, text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("18.9", [18.9]),
        ("np.float32(1.5)", [1.5]),
        ("[np.int64(1), np.int64(2)]", [1, 2]),
        ("[array([1., 2.], dtype=float32), array([3.])]", [[1, 2], [3]]),
        ("array([], shape=(0, 3), dtype=float64)", []),
        ("[(1, 2), (3, 4)]", [[1, 2], [3, 4]]),
        ("positive", "positive"),
        ("2 cats", "2 cats"),
    ],
)
def test_other_values_that_services_return(text, expected):
    assert parse_value(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "[[1.0]",
        "[1.0]]",
        "[1.0)",
        "[1] [2]",
        "[1.0x]",
        "[1+1]",
        "[-]",
        "[{1}]",
        "[{1: 2: 3}]",
        "[1: 2]",
        "[{1: 2]",
    ],
)
def test_a_broken_array_is_an_error(text):
    with pytest.raises(ValueError):
        parse_value(text)


@pytest.mark.parametrize("printed", [str, repr])
def test_left_out_values_are_an_error_that_says_so(printed):
    with pytest.raises(Fault, match=r"left values out .*set_printoptions"):
        parse_value(printed(np.arange(1001)))


def test_code_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert parse_value(code) == code
    with pytest.raises(ValueError):
        parse_value(f"[{code}]")
    assert not (tmp_path / "ran").exists()


def test_endless_nesting_is_refused():
    with pytest.raises(ValueError, match="more than 64 deep"):
        parse_value("[" * 10**6)


def test_an_array_that_is_cut_short_is_never_read_as_whole():
    generator = np.random.default_rng(1)
    for _ in range(300):
        text = str(random_array(generator))
        with pytest.raises(ValueError):
            parse_value(text[: generator.integers(1, len(text))])


def random_literal(generator, depth=0):
    def some():
        return [random_literal(generator, depth + 1) for _ in range(generator.randrange(4))]

    word = "".join(generator.choices("a1 ,:{}[]('\"\\\n\té猫😀", k=generator.randrange(5)))
    leaves = [word, generator.uniform(-1e9, 1e9), generator.random() * 1e-7, 2**70, True, None]
    kind = generator.randrange(6 if depth < 4 else 1) if depth else 1
    if kind == 1:
        return some()
    if kind == 2:
        return tuple(some())
    if kind == 3:
        return {f"{word}{n}" if n else 7: item for n, item in enumerate(some())}
    return generator.choice(leaves)


@pytest.mark.parametrize("printed", [str, json.dumps])
def test_any_printed_list_comes_back_as_json_would_carry_it(printed):
    generator = random.Random(0)
    for _ in range(1000):
        value = random_literal(generator)
        assert parse_value(printed(value)) == json.loads(json.dumps(value)), printed(value)
