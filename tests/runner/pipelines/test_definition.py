"""A pipeline's file, as people save it and get it wrong."""

import pytest

from runner import Refused
from runner.pipelines import definition

FLOW = """\
size: 96
steps:
  last:
    command: cp "${step:first}/a b" {files}/${size}
  first:
    task: shout
    data: {in: texts}
    +extra: ${size}
"""


def steps_in(tmp_path, content, *overrides):
    (file := tmp_path / "flow.yaml").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    content, typed = definition.with_overrides(definition.read_file(file), overrides)
    steps = definition.steps_of(definition.resolve(content), typed)
    for step in steps.values():
        step.refuse_missing()
    return steps


@pytest.mark.parametrize("content", [FLOW, FLOW.replace("\n", "\r\n").encode("utf-8-sig")])
def test_steps_come_in_order_with_their_keys_as_typed(tmp_path, content):
    steps = steps_in(tmp_path, content, "size=7", "first.extra=1.10", "+first.more=2")
    assert list(steps) == ["first", "last"]
    assert steps["first"].arguments({}) == ["data.in=texts", "+extra=1.10", "+more=2"]
    assert steps["last"].command == ("cp", "${step:first}/a b", "{files}/7")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("[e, 0017, 3.10, no, ~, {files}, '${k}', 'v${k}']", "e|0017|3.10|no|~|{files}|1.10|v1.10"),
        ("|\n      e a\\\n      b \\\n        c 'd\n      e'\n", "e|ab|c|d\ne"),
        (">\n      e \\\n      a\n        --b\n", "e|a|--b"),
        ("e a\\ b", "e|a b"),
        ("true", "true"),
    ],
)
def test_a_commands_words_are_what_was_written(tmp_path, command, words):
    steps = steps_in(tmp_path, f"k: 1\nsteps:\n  a:\n    command: {command}", "k=1.10")
    assert steps["a"].command == tuple(words.split("|"))


def test_steps_may_share_keys_through_an_alias(tmp_path):
    content = "steps:\n  a: &a {task: t, x: 1.10, y: ~}\n  no: {<<: *a, z: '???', ~w: }"
    assert steps_in(tmp_path, content, "no.z=2")["no"].arguments({}) == [
        "x=1.10",
        "y=null",
        "z=2",
        "~w",
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("content", "overrides", "words"),
    [
        ("steps:\n  a: [1\n", [], "line 3"),
        ("steps:\n\ta: {}", [], "line 2"),
        ("", [], "it needs `steps:`"),
        ("step: {a: {task: x}}", [], "it has step"),
        (FLOW + "  first: {task: x}", [], "line 9: first is there twice"),
        (
            FLOW.replace("step:first", "step:frist"),
            [],
            "step last: there is no step 'frist'; did you",
        ),
        (FLOW.replace("texts", "'${step:last}'"), [], "cycle"),
        (FLOW.replace("${size}", "${sise}"), [], "sise"),
        (FLOW.replace("{files}", "> out"), [], "step last: a command has no shell for >"),
        (FLOW.replace("task:", "tsak:"), [], "step first: give it either"),
        (FLOW.replace("last", "../x"), [], "can't be named"),
        (FLOW.replace("96", "???"), [], "add size="),
        (FLOW.encode("utf-16"), [], "not UTF-8"),
        (FLOW, ["sise=1"], "did you mean size?"),
        (FLOW, ["frist.data.in=1"], "did you mean first.data.in?"),
        (FLOW, ["+size.x=1"], "since size is one value"),
        ("c: {a: 1}\n" + FLOW.replace("shout", "${c}"), [], "step first: its task must be a name"),
        (FLOW.replace("96", ""), [], "add size="),
        ("seed:\n" + FLOW, [], "add seed="),
        (FLOW + "    name:", [], "step first: name is missing a value"),
        (FLOW + "    name: '???'", [], "step first: name is missing a value"),
        (FLOW + "  b: {command: [echo, '???']}", [], "step b: command is missing a value"),
        (FLOW + "  b:\n    command: |\n      a\n      b\n", [], "sh -c"),
        (
            FLOW + "  b:\n    command: [a, {files}/b]",
            [],
            "line 10: expected ',' or ']', but got '<scalar>'; put",
        ),
        (FLOW + "  b:\n    command: [a, {x: 1}]", [], "is a mapping"),
        ("runner: {sede: 1}\n" + FLOW, [], "did you mean runner.seed?"),
        (FLOW.replace("task: ", "task:\xa0"), [], "line 6: it has a no-break space"),
        (BOMB + FLOW, [], "aliases written out"),
        ("a: &a [*a]\n" + FLOW, [], "contains itself"),
        ("a: " + "[" * 5000, [], "nested"),
        ("steps:\n" + "".join(f"  s{n}: 1\n" for n in range(1001)), [], "1 to 1,000 steps"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_fault_is_named(tmp_path, content, overrides, words):
    with pytest.raises(Refused) as refusal:
        steps_in(tmp_path, content, *overrides)
    assert words in str(refusal.value)
