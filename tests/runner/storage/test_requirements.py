import random
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest

from runner import Metric, Record, Refused
from runner.storage.record import now
from runner.storage.requirements import bound_requirements, check_requirements, unmet_message


def checked(text, value, baseline=None, declared=()):
    """Holds the metric `m`, or none if its value is None, to one requirement."""
    if baseline is not None:
        metrics = {"m": baseline}
        baseline = Record(
            path=Path("v0001"), task="t", status="succeeded", started=now(), metrics=metrics
        )
    bound = bound_requirements([text], baseline, dict.fromkeys(declared, Metric("")))
    return check_requirements(bound, {} if value is None else {"m": value})[0]


@pytest.mark.parametrize(
    ("text", "baseline", "value", "bound", "met"),
    [
        ("m>=0.9", None, 0.9, 0.9, True),
        ("m>0.9", None, 0.9, 0.9, False),
        ("  m <= -1E-3 ", None, -0.001, -0.001, True),
        ("m<.5", None, 0.5, 0.5, False),
        ("m==9007199254740993", None, 9007199254740992, 9007199254740993, False),
        ("m<1", None, None, 1, False),
        ("m>=baseline", 0.7, 0.7, 0.7, True),
        ("m>=baseline+0.1", 0.2, 0.3, 0.3, True),
        ("m>=Baseline - 0.5 %", 0.9, 0.8954, 0.8955, False),
        ("m<=baseline+10%", -200, -185, -180, True),
        ("m>=baseline-10%", -200, -221, -220, False),
    ],
)
def test_a_requirement_has_its_bound_and_is_met_or_not(text, baseline, value, bound, met):
    expected = {"text": text.strip(), "value": value, "bound": bound, "met": met}
    assert checked(text, value, baseline) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "m", "m>", ">1", "m=1", "m=>1", "m!=1", "m<>1", "m===1", "0<m<1", "m≥1", "m>1\nn>2"),
        *("m>0,9", "m>90%", "m>nan", "m<inf", "m<1e999", "m>1+1", "m>1 and n>2", "m>1,n>2"),
        *("m>baseline*2", "m>baseline+", "m>baseline+-1", "m>baseline+1e999", "m>" + "1" * 9999),
        "m>__import__('os').getpid()",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(Refused, match="condition"):
        checked(text, 1, baseline=1)


@pytest.mark.parametrize(
    ("text", "baseline", "declared", "words"),
    [
        ("acuracy>1", None, ["accuracy"], "did you mean accuracy"),
        ("m>baseline", None, [], "add baseline="),
        ("n>baseline", 1, [], "t/v0001 has no metric 'n'; it has m"),
        ("m>baseline+1e308%", 1e308, [], "too large"),
    ],
)
def test_what_could_never_be_checked_is_refused(text, baseline, declared, words):
    with pytest.raises(Refused, match=words):
        checked(text, 1, baseline, declared)


def test_the_message_tells_the_two_values_apart():
    results = [checked("m>=0.9", value) for value in (0.95, 0.85123456, 0.899999999, None)]
    assert unmet_message(results[:1]) is None
    assert unmet_message(results).splitlines() == [
        "m>=0.9 is not met: the value is 0.851235 and the bound is 0.9",
        "m>=0.9 is not met: the value is 0.899999999 and the bound is 0.9",
        "m>=0.9 is not met: the run has no such metric (the bound is 0.9)",
    ]


def test_a_value_that_is_exactly_on_a_decimal_bound_meets_it():
    draw = random.Random(0)
    for _ in range(500):
        base, share = (Decimal(draw.randint(-9999, 9999)) / 1000 for _ in range(2))
        exact = float(base + abs(base) * share / 100)
        assert checked(f"m==baseline{share:+}%", exact, float(base))["met"]


def test_random_text_is_read_or_refused():
    draw = random.Random(0)
    pieces = ["m", "<", ">", "=", "baseline", "+", "-", "%", "1", ".", "e", "9" * 30, " ", "٣"]
    read = []
    for _ in range(5000):
        with suppress(Refused):
            read.append(checked("m>" + "".join(draw.choices(pieces, k=draw.randint(1, 5))), 1, 1))
    assert len(read) > 100 and all(abs(each["bound"]) <= 1.8e308 for each in read)
