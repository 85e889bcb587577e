import glob
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from runner import Failed, File, Input, Refused
from runner.inputs.patterns import natural_order


def names(spec, **options):
    return [file.name for file in Input(spec, **options).files()]


@pytest.fixture(autouse=True)
def in_an_awkward_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "[a] {1..2}").mkdir()
    monkeypatch.chdir(folder)
    for name in ["d/1.tar", "d/2.tar", "d/10.tar", "d/sub/a.txt", "d/.DS_Store", "d/.git/x"]:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(name)
    return folder


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("d", ["1.tar", "2.tar", "10.tar", "sub/a.txt"]),
        ("d/*.tar", ["1.tar", "2.tar", "10.tar"]),
        ("d/**/*.txt", ["sub/a.txt"]),
        ("d/{1..2}.tar", ["1.tar", "2.tar"]),
        ("{d/1,d/sub/../2}.tar", ["1.tar", "2.tar"]),
        ("d/10.tar::d/2.tar", ["2.tar", "10.tar"]),
        (["d/2.tar", "d/[12].tar"], ["1.tar", "2.tar"]),
    ],
)
def test_each_form_gives_its_files_once_in_natural_order(spec, expected):
    assert names(spec) == expected


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("d/{1..3}.tar", "3.tar doesn't exist"),
        ("d/*.zip", "nothing matches"),
        ("d/{0..99999999999}.tar", "over 1,000,000 names"),
        ("/dev/null", "neither a file nor a folder"),
    ],
)
def test_what_is_missing_is_refused(spec, words):
    with pytest.raises(Refused, match=words):
        names(spec)


def test_natural_order_agrees_with_comparing_the_numbers():
    generator = random.Random(0)
    samples = [f"{generator.choice('ab')}{generator.randrange(10**9) >> n}x" for n in range(30)] * 3
    generator.shuffle(samples)
    by_value = sorted(samples, key=lambda name: (name[0], int(re.sub(r"\D", "", name))))
    assert sorted(samples, key=natural_order) == by_value


def test_the_outputs_root_is_left_out(in_an_awkward_folder):
    outputs = in_an_awkward_folder / "d/sub"
    assert names("d", outputs=outputs) == ["1.tar", "2.tar", "10.tar"]
    assert names("d/**/*.t??", outputs=outputs) == ["1.tar", "2.tar", "10.tar"]
    assert names("d/sub", outputs=outputs) == ["a.txt"]


def test_linked_folders_are_followed_but_not_in_circles():
    os.symlink("sub", "d/link")  # noqa: PTH211
    os.symlink("..", "d/sub/up")  # noqa: PTH211
    assert names("d")[3:] == ["link/a.txt", "sub/a.txt"]


def test_a_pipe_gives_the_output_of_each_command():
    files = Input("pipe:cat d/{1..2}.tar").files()
    assert [file.read_text() for file in files] == ["d/1.tar", "d/2.tar"]


def test_a_failing_pipe_is_an_error_even_after_good_output():
    (file,) = Input("pipe:cat d/1.tar nowhere").files()
    with pytest.raises(Failed, match=r"status 1: .*nowhere"):
        file.read_bytes()


def test_a_file_named_like_a_pipe_never_reaches_a_shell(in_an_awkward_folder):
    (in_an_awkward_folder / "pipe:touch ran").write_text("\ufefftext")
    assert Input("pipe:touch ran").files()[0].read_text() == "text"
    assert File.of("pipe:touch ran").read_text() == "text"


@pytest.mark.slow
def test_a_run_gives_its_outputs_and_its_lineage(run_task, texts):
    first = run_task("shout", {"data.in": texts})
    second = run_task("shout", {"data.in": first.path.with_name("latest")})
    read = (second.path / "names.txt").read_text().split()
    assert read == ["loud/000.txt", "loud/001.txt", "loud/002.txt", "names.txt"]
    assert [run["run"] for run in second.inputs["data.in"]["runs"]] == ["shout/v0001"]


@pytest.mark.slow
def test_a_run_that_failed_needs_allow_partial(run_task, texts, faults):
    (faults / "2.txt").write_text("raise")
    partial = run_task("shout", {"data.in": texts}).path / "loud"
    with pytest.raises(Refused, match="allow_partial=true"):
        run_task("shout", {"data.in": partial})
    assert run_task("shout", {"data.in": partial, "allow_partial": True}).units["computed"] == 2


@pytest.mark.parametrize("spec", ["d", "d/**", "d/**/*", "d/**/*.t??", "**/*.t??"])
@pytest.mark.parametrize(("link", "target"), [("d/sub/up", ".."), ("d/up", "../..")])
def test_a_link_to_a_folder_above_adds_no_file(tmp_path, spec, link, target):
    (tmp_path / "beside.txt").touch()
    os.symlink(target, link)  # noqa: PTH211
    found = [name.removeprefix("d/") for name in names(spec)]
    assert found == ["1.tar", "2.tar", "10.tar", "sub/a.txt"]


def test_patterns_match_as_the_standard_librarys_do(in_an_awkward_folder):
    rng = random.Random(0)
    for _ in range(40):
        path = Path("t", *rng.choices(["a", "b", "ab", ".h"], k=rng.randrange(4)))
        path.mkdir(parents=True, exist_ok=True)
        (path / rng.choice(["x.1", "y.1", "a.2", ".x.1"])).touch()
    for _ in range(60):
        folders = rng.choices(["**", "*", "a", "?b", "[ab]", ".h"], k=rng.randrange(4))
        pattern = "/".join(["t", *folders, rng.choice(["*.1", "?.?", "x.[12]"])])
        expected = {os.path.abspath(match) for match in glob.glob(pattern, recursive=True)}  # noqa: PTH100, PTH207
        found = []
        with suppress(Refused):
            found = Input(pattern).files()
        assert {file.location for file in found} == expected, pattern
