"""Changing one setting among a script's words. argparse itself is the oracle."""

import argparse
import random

import pytest

from runner.errors import Refused
from runner.guest.parsers import argparse_flags
from runner.scripts.flags import slots_in, typed_settings, with_option, with_positional, with_value
from runner.terminal import format_value

TEXTS = ["a", "b c", "0.5", "-1", "x=y", "1,2", "", "é"]
OPTIONS = {
    "one": {},
    "pair": {"nargs": 2},
    "many": {"nargs": "+"},
    "again": {"action": "append"},
    "on": {"action": "store_true"},
    "either": {"action": argparse.BooleanOptionalAction},
}


def parser():
    made = argparse.ArgumentParser()
    made.add_argument("data")
    for name, options in OPTIONS.items():
        made.add_argument(f"--{name}", f"-{name[-1]}{name[0]}", **options)
    return made


def some_words(rng):
    text = lambda: rng.choice(TEXTS)  # noqa: E731
    groups = [
        rng.choice([["--one", text()], [f"--one={text()}"], ["-eo", text()]]),
        [rng.choice(["--pair", "--pa"]), text(), text()],
        ["--many", text(), text(), "--on"],
        rng.choice([["--many=a"], ["--on"]]),
        ["--again", text()],
        [f"--again={text()}"],
        [rng.choice(["--either", "--no-either"])],
    ]
    groups = rng.sample(groups, rng.randrange(len(groups)))
    place = rng.randrange(len(groups) + 2)
    groups.insert(place, ["--", "a"] if place > len(groups) else ["a"])
    return [word for group in groups for word in group]


def some_value(rng, name):
    items = [rng.choice(["a", "b c", "0.5", "-1", "x=y"]) for _ in range(2)]
    if name == "one":
        return rng.choice([*TEXTS, "-1e-3", "--on", None])
    return rng.random() < 0.5 if name in ("on", "either") else items


def test_a_changed_setting_has_its_value_and_no_other_changes():
    rng, reader = random.Random(0), parser()
    flags = argparse_flags(reader)
    for _ in range(3000):
        words, name = some_words(rng), rng.choice(list(OPTIONS))
        value = some_value(rng, name)
        text = f"[{','.join(value)}]" if isinstance(value, list) else format_value(value)
        changed = with_option(words, name, value if isinstance(value, str) else text, flags)
        expected = vars(reader.parse_args(words)) | {name: value}
        assert vars(reader.parse_args(changed)) == expected, (words, changed)
        moved = with_positional(changed, "a", "new", flags)
        assert vars(reader.parse_args(moved)) == expected | {"data": "new"}, (changed, moved)


def test_each_value_among_any_words_has_its_own_name_and_changes_alone():
    rng = random.Random(1)
    pool = [*TEXTS, "--", "-", "--a", "--a=1", "--a_2", "-b", "--a-b=", "+k=v", "a=1", "--arg"]
    for _ in range(3000):
        words = rng.choices(pool, k=rng.randrange(8))
        slots = slots_in(words)
        assert len({slot.name for slot in slots}) == len(slots), words
        assert {slot.group for slot in slots} <= typed_settings(words).keys()
        for slot in slots:
            expected = [*words[: slot.place], f"{slot.prefix}new", *words[slot.place + 1 :]]
            assert with_value(words, slot.name, "new") == expected


def test_the_flags_typed_are_settings_by_themselves():
    words = [
        "photos",
        "--batch-size=32",
        "--lr",
        "-1e-3",
        "--amp",
        "--id",
        "007",
        "k=v",
        "-s",
        "1",
        "2",
    ]
    assert typed_settings(words) == {
        "arg": "photos",
        "batch_size": 32,
        "lr": -0.001,
        "amp": True,
        "id": "007",
        "k": "v",
        "s": [1, 2],
    }


def test_a_switch_takes_only_true_or_false():
    with pytest.raises(Refused, match="on is set by --on or -no; give it true or false"):
        with_option([], "on", "3", argparse_flags(parser()))


def test_short_flags_may_share_a_word_with_each_other_and_with_a_value():
    rng, reader = random.Random(2), argparse.ArgumentParser()
    reader.add_argument("data")
    reader.add_argument("-v", "--verbose", action="store_true")
    reader.add_argument("-q", "--quiet", action="store_true")
    reader.add_argument("-o", "--out")
    reader.add_argument("-I", "--include", action="append")
    reader.add_argument("--many", nargs="+")
    flags = argparse_flags(reader)
    groups = ["-vq", "-vo x", "-qvo4", "-o/a=b", "-o=c", "-Ia", "-qI b", "--many x y -o/d", "-o-1"]
    changes = [
        ("verbose", "false", False),
        ("quiet", "false", False),
        ("out", "null", None),
        ("out", "new", "new"),
        ("include", "[c]", ["c"]),
        ("many", "[z]", ["z"]),
    ]
    for _ in range(1000):
        chosen = rng.sample(groups, rng.randrange(5))
        chosen.insert(rng.randrange(len(chosen) + 1), "x")
        words = " ".join(chosen).split()
        name, text, value = rng.choice(changes)
        expected = vars(reader.parse_args(words)) | {name: value}
        changed = with_option(words, name, text, flags)
        assert vars(reader.parse_args(changed)) == expected, (words, changed)
