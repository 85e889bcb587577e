"""A value in a pipeline's file reaches its task as it would if it were typed for that task."""

import json
import os
import random
from pathlib import Path

import pytest

from runner.config.hydra_internals import parse_override
from runner.config.quoting import overrides_from
from runner.errors import Refused
from runner.pipelines import definition
from runner.plugins.fields import Key
from runner.terminal import format_value
from tests.support.watching import computed, record_in

PIECES = "0 00 1 7 17 10 . . - + _ e E x o : / , no on Yes true False null inf nan é a (1) \\ % @ ="
KEYS = {
    "text": Key("x", "", kinds=frozenset({"text"})),
    "anything": Key("x", None),
    "word of a command": Key("x", None, verbatim=True),
    "list": Key("x", [], kinds=frozenset({"text"}), takes_list=True),
}
TRICKY = ["0017", "3.10", "no", "1e3", "1_000", "12:30", "0x1F", "+5", "True", "2026-01-01", "a b"]


def received(argument, key):
    value = parse_override(overrides_from([argument], {"x": key}, sweep=False)[0])
    if value.is_sweep_override():
        raise Refused("several values")
    return format_value(value.value()) if key.verbatim else repr(value.value())


def test_any_value_is_read_as_if_typed(tmp_path):
    generator, file, compared = random.Random(27), tmp_path / "flow.yaml", 0
    drawn = (
        "".join(generator.choices(PIECES.split(), k=generator.randint(1, 3))) for _ in range(150)
    )
    for text in (
        *TRICKY,
        *(each for each in drawn if each[0] not in ",%@" and each[-1] not in ":-"),
    ):
        is_list = generator.random() < 0.2 and not {*text} & {*",:\\"}
        text = f"[{text},1.10]" if is_list else text
        given = {"a": text, "b": "${k}", "c": "${j}"}
        steps = "".join(f"  {step}:\n    task: t\n    x: {x}\n" for step, x in given.items())
        file.write_text(f"k: {text}\nj: 0\nsteps:\n{steps}", encoding="utf-8")
        try:
            expected = {kind: received(f"x={text}", key) for kind, key in KEYS.items()}
        except Refused:
            continue  # It can't be typed without quotes.
        content, typed = definition.with_overrides(definition.read_file(file), [f"j={text}"])
        for step in definition.steps_of(definition.resolve(content), typed).values():
            (argument,) = step.arguments({})
            assert {kind: received(argument, key) for kind, key in KEYS.items()} == expected, text
        compared += 1
    assert compared > 80


def test_each_kind_of_task_gets_what_it_gets_when_typed(typed, write):
    values = {f"v{number}": text for number, text in enumerate(TRICKY)}
    keys = "".join(f"\n    {name}: {text}" for name, text in values.items())
    save = "open(os.environ['RUNNER_FILES'] + '/got', 'w').write(repr({}))"
    parameters = ", ".join(f"{name}: str" for name in values)
    words = ["sh", "-c", 'echo "$@" > {files}/got', "-", *(f"{{{name}}}" for name in values)]
    write(
        {
            "f.py": f"import os\ndef f({parameters}): {save.format('locals()')}",
            "app.py": "import os, hydra\n"
            f"hydra.main('.', 'c', None)(lambda c: {save.format('c')})()",
            "c.yaml": "".join(f"{name}: 0\n" for name in values),
            "flow.yaml": f"steps:\n  a:\n    task: f.py:f{keys}\n  b:\n    task: app.py{keys}\n"
            f"  c:\n    command: {json.dumps(words)}{keys}",
        }
    )
    Path("outputs").mkdir()  # beside the app's config, where Hydra would take it for a group
    done = typed("flow.yaml")
    assert "b.v2 is the text 'no'" in done.stderr
    arguments = [*(f"{name}={text}" for name, text in values.items()), "outputs=direct"]
    commands = {
        "a": ["f.py:f", *arguments],
        "b": ["app.py", *arguments],
        "c": [*arguments, "--", *words],
    }
    for step, command in commands.items():
        got = Path(done.stdout.strip(), "steps", step, "files/got").read_text()
        assert got == Path(typed(*command).stdout.strip(), "files/got").read_text()
    assert got.split() == " ".join(TRICKY).split()


def test_swept_values_keep_their_spelling(typed, write):
    write({"flow.yaml": "k: 0\nsteps: {a: {command: 'touch {files}/${k}'}}"})
    *runs, _ = typed("-m", "flow.yaml", "k=3.1,3.10,1e-3").stdout.split()
    assert [os.listdir(f"{run}/steps/a/files") for run in runs] == [["3.1"], ["3.10"], ["1e-3"]]  # noqa: PTH208


def test_runners_keys_work_above_the_steps_unless_the_file_uses_them(typed, write):
    steps = "steps: {a: {task: score, x: '${workers}'}}"
    write({"flow.yaml": f"seed: 7\nworkers: 2\nleast: 10\nrequire: a.score>=${{least}}\n{steps}"})
    done = typed("flow.yaml")
    assert (done.returncode, "a.score>=10 is not met" in done.stderr) == (1, True)
    assert f"Each step's run is {done.stdout.strip()}/steps/NAME" in done.stderr
    step = record_in(f"{done.stdout.strip()}/steps/a")["settings"]
    assert (step["seed"], step["workers"], step["x"]) == (7, None, 2)
    assert computed(typed("flow.yaml", "workers=3", "seed=0")) == ["a"]
    assert computed(typed("rerun", "flow/latest")) == []


def test_a_reused_step_is_judged_against_the_baseline_as_it_is_now(typed, write):
    gate = "require: score>=baseline, baseline: score/prod"
    write({"flow.yaml": f"steps: {{a: {{task: score, x: 2, {gate}}}}}"})
    outcomes = []
    for x in (0, 1, 3):
        typed("tag", typed("task=score", f"x={x}").stdout.strip(), "prod")
        done = typed("flow.yaml")
        outcomes.append((done.returncode, record_in(done.stdout)["steps"]["a"]["reused"]))
    assert outcomes == [(0, False), (0, True), (1, False)]


def test_several_paths_in_one_word_are_all_lineage(typed, write):
    steps = {name: {"command": f"touch {{files}}/{name}"} for name in "ab"}
    steps["c"] = {"command": "true ${step:a}/files/a,${step:b}/files/b"}
    write({"flow.yaml": json.dumps({"steps": steps})})
    step = record_in(f"{typed('flow.yaml').stdout.strip()}/steps/c")
    mounted = record_in(typed("--", "true", "-v", "outputs/touch/latest/files:/data").stdout)
    read = [
        [run["run"] for each in r["inputs"].values() for run in each["runs"]]
        for r in (step, mounted)
    ]
    assert read == [["touch/v0001", "touch/v0002"], ["touch/v0002"]]
    assert (
        typed("--", "true", "outputs/touch/v0001/files/a,outputs/touch/v0002/files/c").returncode
        == 2
    )


@pytest.mark.parametrize("flags", [[], ["--cfg", "job"]])
def test_accents_arrive_in_an_ascii_locale(cli, tmp_path, flags):
    (tmp_path / "flow.yaml").write_text(
        "steps: {a: {command: 'touch {files}/é{v}', v: ü}, b: {task: shout, data.in: à}}",
        "utf-8",
    )
    (tmp_path / "à").mkdir()
    (tmp_path / "à/a.txt").touch()
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli("flow.yaml", *flags, env=os.environ | ascii_only)
    assert done.returncode == 0, done.stderr
    assert (
        "v: ü" in done.stdout if flags else Path(done.stdout.strip(), "steps/a/files/éü").exists()
    )
