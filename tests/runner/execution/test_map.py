import itertools
import os

import pytest

from runner import Config, File, Task

pytestmark = pytest.mark.slow


@pytest.fixture
def units():
    from toy_tasks import units

    return units


@pytest.fixture
def inside(run_task):
    """Calls a function with a `Run`, and gives what it returned, with the record."""

    def call(function, **settings):
        results = []
        task = Task("t", lambda _, run: results.append(function(run)), Config)
        record = run_task(task, {"workers": 2, **settings})
        return results[0] if results else None, record

    return call


def test_results_come_in_order_with_their_type_computed_or_reused(inside, units):
    expected = [units.Square(n, (n, n * n)) for n in range(20)]
    for reused in (False, True):
        done, _ = inside(lambda run: list(run.map(units.square, range(20))))
        assert [each.value for each in done] == expected
        assert {each.reused for each in done} == {reused}


def test_a_repeated_unit_is_computed_once(inside, units):
    done, record = inside(lambda run: list(run.map(units.square, [0, 0, 3, 0])), reuse=False)
    assert ([each.value.root for each in done], record.units["computed"]) == ([0, 0, 3, 0], 2)


def test_units_are_taken_only_as_they_are_needed(inside, units):
    source = itertools.count(1)
    _, record = inside(lambda run: next(run.map(units.square, source)))
    assert (record.status, next(source) < 5000) == ("succeeded", True)


def test_one_stage_feeds_the_next_and_both_are_reused(inside, units):
    def stages(run):
        files = (done.file("square.txt") for done in run.map(units.square, range(1, 12)))
        return [done.value for done in run.map(units.read_number, files)]

    assert inside(stages)[0] == [n * n for n in range(1, 12)]
    assert inside(stages)[1].units == {"computed": 0, "reused": 22, "failed": 0}


def test_a_lone_unit_spreads_over_the_idle_cores(inside, units):
    done, _ = inside(lambda run: list(run.map(units.count_threads, [60])), workers=3)
    assert done[0].value == [True, 3]


def test_a_function_that_workers_cannot_import_is_refused(inside):
    _, record = inside(lambda run: list(run.map(lambda unit, folder: 1, [1])))
    assert "top level of an importable module" in record.error


def test_an_argument_that_cannot_be_fingerprinted_is_refused(inside, units):
    _, record = inside(lambda run: list(run.map(units.read_number, [1], extra=object())))
    assert "can't tell whether a object has changed" in record.error


def test_neither_a_unit_nor_the_task_can_change_another_units_arguments(inside, units):
    def task(run):
        counter = [0]
        results = run.map(units.bump, range(4), counter=counter)
        counter[0] = 10
        return [done.value for done in results]

    assert inside(task, workers=1)[0] == [1, 1, 1, 1]


def test_a_file_that_changes_under_its_unit_fails_it(inside, units, tmp_path):
    (file := tmp_path / "a.txt").write_text("a")
    _, record = inside(lambda run: list(run.map(units.rewrite, [File.of(file)])))
    assert "a.txt changed during the run" in record.error


def test_a_link_to_a_users_file_is_kept_as_a_copy(inside, units, tmp_path):
    (file := tmp_path / "a.txt").write_text("a")
    mode = file.stat().st_mode
    (done,), _ = inside(lambda run: list(run.map(units.link_to, [File.of(file)])))
    file.write_text("b")
    assert [done.file(name).read_text() for name in ("soft", "hard")] == ["a", "a"]
    assert file.stat().st_mode == mode


def test_a_link_to_a_folder_holds_when_computed_and_when_reused(inside, units, tmp_path):
    for reused in (False, True):
        targets = ["real", str(tmp_path)]
        (own, other), _ = inside(lambda run, to=targets: list(run.map(units.link_to_folder, to)))
        assert (own.reused, (own.folder / "best/weights").read_text()) == (reused, "w")
        assert (other.reused, (other.folder / "best").readlink()) == (reused, tmp_path)


def test_a_value_of_the_wrong_type_fails_its_unit_alone(inside, units):
    values, record = inside(lambda run: [done.value for done in run.map(units.halve, [2, 3, 4])])
    assert (values, "unit 3: halve didn't return its" in record.error) == ([1, 2], True)


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_path_whose_file_changes_under_its_unit_fails_it(inside, units, tmp_path, as_argument):
    (file := tmp_path / "a.txt").write_text("a")
    unit, arguments = (1, {"path": file}) if as_argument else (file, {})
    _, record = inside(lambda run: list(run.map(units.add_to, [unit], **arguments)))
    assert (record.status, record.units["failed"]) == ("failed", 1)
    assert "a.txt changed during the run" in record.error


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_unit_under_which_a_file_appears_is_not_reused(inside, units, tmp_path, name):
    (folder := tmp_path / "folder").mkdir()
    for _ in range(2):
        _, record = inside(lambda run: list(run.map(units.add_to, [folder / name])))
        assert record.units == {"computed": 1, "reused": 0, "failed": 0}
        (folder / (name or "new")).unlink()


def test_a_large_folder_is_checked_when_the_map_ends(inside, units, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.units.keys.MAX_CHECKED_FILES", 0)
    (file := tmp_path / "folder/a.txt").parent.mkdir()
    for _ in range(2):
        file.write_text("a")
        os.utime(file, (1, 1))
        _, record = inside(lambda run: list(run.map(units.add_to_first, [1], path=file.parent)))
        assert (record.status, record.units["computed"]) == ("failed", 1)
        assert "a.txt changed during the run" in record.error


def test_a_unit_that_runs_out_of_memory_fails_and_says_so(inside, units):
    _, record = inside(lambda run: list(run.map(units.exhaust, [1])))
    assert "unit 1: its worker ran out of memory" in record.error


def test_a_failed_read_that_a_task_takes_for_damage_is_not_reused(inside, units, tmp_path):
    (file := tmp_path / "a.txt").write_text("sound")
    (limit := tmp_path / "limit").touch()

    def read(run):
        return next(run.map(units.read_or_blame, [File.of(file)], limit=str(limit))).value

    assert inside(read)[0] == "damaged"
    limit.unlink()
    assert inside(read)[0] == "sound"


@pytest.mark.parametrize("read", [0, 1])
def test_units_that_the_task_leaves_unread_are_computed(inside, units, read):
    _, record = inside(lambda run: list(itertools.islice(run.map(units.square, range(1, 9)), read)))
    assert (record.status, record.units["computed"]) == ("succeeded", 8)


def test_a_lazy_map_that_is_never_read_fails_the_run(inside, units):
    _, record = inside(lambda run: run.map(units.square, itertools.count()))
    assert (
        record.error == "run.map(square, ...) computed nothing, as the task never iterated over it"
    )


def test_a_map_that_the_task_closes_is_left(inside, units):
    _, record = inside(lambda run: run.map(units.square, range(9)).close())
    assert (record.status, record.units["computed"]) == ("succeeded", 0)
