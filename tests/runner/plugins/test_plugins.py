import importlib
import json

import pytest
from pydantic import create_model

from runner import Config, Download, Metric, Output, Refused, Table, Task, collect
from runner.plugins.registry import Plugins
from tests.support.watching import loud

DECLARING = """
from runner import Config, Task, hookimpl

@hookimpl
def runner_tasks():
    return [Task({name!r}, lambda settings, run: {{}}, Config)]
"""


@pytest.fixture
def install(tmp_path, add_to_path, request):
    """Installs a one-module plugin."""
    (site := tmp_path / "site").mkdir()
    add_to_path(site)

    def install(package, source, requires="hydra-task-runner"):
        module = f"{package}_{abs(hash(request.node.nodeid))}"
        (site / f"{module}.py").write_text(source)
        (info := site / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\nRequires-Dist: {requires}")
        (info / "entry_points.txt").write_text(f"[runner]\n{package} = {module}\n")

    return install


def test_broken_plugins_are_named_and_the_rest_work(cli, install):
    install("crashes", "import no_such_library")
    install("exits", "raise SystemExit(3)")
    install("misnamed", DECLARING.format(name="Bad Name"))
    install("unmarked", "def runner_tasks(): return []")
    install("wrong", "import runner\n@runner.hookimpl\ndef runner_tasks(): return ['a']")
    install("early", DECLARING.format(name="early"), requires="hydra-task-runner>=99")
    install("chatty", "print('hello')" + DECLARING.format(name="chatty"))
    install("lost", DECLARING.format(name="lost").replace("Config)", "Config, presets=['no.pe'])"))
    problems = json.loads(cli("tasks", "--json").stdout)["problems"]
    reasons = {problem["name"]: problem["reason"] for problem in problems}
    assert "no_such_library" in reasons["crashes"]
    assert "SystemExit" in reasons["exits"]
    assert "'Bad Name'" in reasons["misnamed"]
    assert "hookimpl" in reasons["unmarked"]
    assert "a list of runner.Task" in reasons["wrong"]
    assert "needs hydra-task-runner>=99" in reasons["early"]
    assert "No module named 'no'" in reasons["lost"]
    assert cli("task=score").stdout == f"{cli.cwd}/outputs/score/v0001\n"
    assert "no_such_library" in cli("task=crashes").stderr


def test_two_tasks_with_one_name_is_an_error_that_names_both_packages(run_task, install):
    install("rival", DECLARING.format(name="shout"))
    with pytest.raises(Refused, match="rival and toy-tasks both declare"):
        run_task("shout")
    assert run_task("score").status == "succeeded"


TRACKER = """
from runner import hookimpl

@hookimpl
def runner_run_started(record):
    (record.path.parent / "seen").write_text(record.status)
    raise ConnectionError("the tracker is down")

@hookimpl
def runner_run_finished(record):
    with (record.path.parent / "seen").open("a") as seen:
        print("", record.status, record.metrics["score"], file=seen)

@hookimpl
def extra_hook():
    return "answer"
"""


def test_a_tracker_sees_each_run_and_cannot_fail_it(run_task, install):
    install("tracker", TRACKER)
    record = run_task("score", {"x": 3})
    assert record.path.with_name("seen").read_text() == "running succeeded 10.0\n"
    assert "the tracker is down" in (record.path / "run.log").read_text()


def test_a_task_can_collect_from_a_hook_of_its_own(install):
    install("tracker", TRACKER)
    assert (collect("extra_hook"), collect("other_hook")) == (["answer"], [])


@pytest.mark.parametrize("path", ["/etc/a", "../a", "a/../../b", ".units/a", "run.json", ""])
def test_an_output_must_lie_in_the_run_and_leave_its_records_alone(path):
    with pytest.raises(ValueError, match="an output can't be at"):
        Output(path)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: Metric("a", better="high"),
        lambda: Output("a.csv", show=Table()),
        lambda: Task("t", print, create_model("Settings", __base__=Config, task=(str, "a"))),
    ],
)
def test_a_slip_that_would_ruin_a_run_is_found_in_the_declaration(declare):
    with pytest.raises((ValueError, TypeError), match=r"Metric|show|named task"):
        declare()


@pytest.mark.parametrize("devices", [set(), {"tpu"}, "cpu"])
def test_devices_must_be_known(devices):
    with pytest.raises(ValueError, match="devices"):
        Task("t", print, Config, devices=devices)


def test_an_editable_library_counts_by_its_source(run_task, install, tmp_path):
    install("user", DECLARING.format(name="user"), requires="team-lib")
    (info := tmp_path / "site/team_lib-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: team-lib\nVersion: 1.0")
    (info / "direct_url.json").write_text('{"url": "file:///", "dir_info": {"editable": true}}')
    versions = []
    for source in ("K = 1", "K = 1", "K = 2"):
        (tmp_path / "site/team_lib.py").write_text(source)
        importlib.invalidate_caches()
        versions.append(run_task("user").versions["team-lib"])
    assert versions[0] == versions[1] != versions[2]


LISTENER = """
from runner import hookimpl

def note(record, word):
    with (record.path.parent / "order").open("a") as order:
        print(word, file=order)

@hookimpl({options})
def runner_run_finished(record):
    {body}
"""


def test_hooks_are_ordered_and_wrapped_as_pluggy_defines_whatever_fails(run_task, install):
    plugins = {
        "first": ("tryfirst=True", "note(record, 'first')"),
        "plain": ("", "note(record, 'plain'); raise SystemExit"),
        "last": ("trylast=True", "note(record, 'last'); return 7"),
        "outer": ("wrapper=True, tryfirst=True", "note(record, 'in'); note(record, (yield))"),
        "old": ("hookwrapper=True, trylast=True", "(yield).force_result([8])"),
        "early": ("wrapper=True", "raise ValueError('before'); yield"),
        "late": ("wrapper=True", "yield; raise ValueError('after')"),
    }
    for name, (options, body) in plugins.items():
        install(name, LISTENER.format(options=options, body=body))
    record = run_task("score")
    order = record.path.with_name("order").read_text().split()
    assert order == ["in", "first", "plain", "last", "[8]"]
    log = (record.path / "run.log").read_text()
    assert all(word in log for word in ("SystemExit", "ValueError: before", "ValueError: after"))


WRAPPING = """
from runner import hookimpl

@hookimpl(wrapper=True)
def runner_tasks():
    answers = yield
    return {result}
"""


def test_a_wrapper_of_runner_tasks_sees_every_plugins_tasks(install):
    install(
        "hides", WRAPPING.format(result="[[t for t in a if t.name != 'shout'] for a in answers]")
    )
    install("forgets", WRAPPING.format(result=None))
    plugins = Plugins.load()
    assert "shout" not in plugins.tasks
    assert plugins.tasks["score"].package.name == "toy-tasks"
    assert [problem.name for problem in plugins.problems] == ["forgets"]


@pytest.mark.parametrize(
    "typed", ["runner_run_finshed", "run_finished", "runer_run_finished", "runner_run_end"]
)
def test_a_misspelt_hook_is_reported_with_the_nearest_name(run_task, install, typed):
    install("typo", DECLARING.format(name="kept") + f"@hookimpl\ndef {typed}(record): pass")
    (problem,) = Plugins.load().problems
    assert f"the hook {typed} of " in problem.reason
    assert problem.reason.endswith("did you mean runner_run_finished?")
    assert problem.reason in (run_task("kept").path / "run.log").read_text()


def test_a_hook_that_a_task_defines_is_no_misspelling(install):
    own = "@hookimpl\ndef runner_serving_schemes(): return []\n"
    near = "@hookimpl(optionalhook=True)\ndef runner_masks(): return 1"
    install("extends", f"from runner import hookimpl\n{own}{near}")
    assert (Plugins.load().problems, collect("runner_masks")) == ([], [1])


PARTS = """
import io
from concurrent.futures import Future
from runner import Engine, File, hookimpl

class Inline(Engine):
    def submit(self, work):
        (done := Future()).set_result(work())
        return done
    def close(self):
        pass

class Lossy(Inline):
    def submit(self, work):
        (done := Future()).set_exception(ConnectionError("the node is gone"))
        return done

class words:
    def find_files(specs):
        return [File(spec, spec.partition("//")[2] + ".txt", 3, "1") for spec in specs]
    def open_file(file):
        return io.BytesIO(file.location.partition("//")[2].encode())

@hookimpl
def runner_engines():
    return {"inline": Inline, "lossy": f"{__name__}:Lossy", "absent": "no_such_library:Engine"}

@hookimpl
def runner_inputs():
    return {"word": f"{__name__}:words"}
"""


def test_a_strangers_kind_of_input_is_read_by_workers_and_its_units_are_reused(run_task, install):
    install("parts", PARTS)
    first, again = (run_task("shout", {"data.in": "word://one::word://two"}) for _ in range(2))
    assert (loud(first.path), again.units["reused"]) == (["ONE", "TWO"], 2)


def test_a_download_copies_a_strangers_kind_of_input(install):
    install("parts", PARTS)
    assert [file.path.read_text() for file in Download("word://one").files()] == ["one"]


def test_a_strangers_engine_runs_units_and_its_losses_fail_them(run_task, install, texts):
    install("parts", PARTS)
    lost = run_task("shout", {"data.in": texts, "engine": "lossy"})
    assert (lost.units["failed"], "the node is gone" in lost.error) == (3, True)
    record = run_task("shout", {"data.in": texts, "engine": "inline"})
    assert sorted(loud(record.path)) == ["ONE", "TEN", "TWO"]
    for name, words in {"absent": "no_such_library", "inlin": "did you mean inline"}.items():
        with pytest.raises(Refused, match=words):
            run_task("shout", {"data.in": texts, "engine": name})


def test_what_each_plugin_adds_is_listed_and_a_bad_answer_disables_only_itself(typed, install):
    install("parts", PARTS)
    install("half", DECLARING.format(name="half") + "@hookimpl\ndef runner_engines(): return 1")
    listed = json.loads(typed("tasks", "--json").stdout)
    added = {"engines": ["inline", "lossy", "absent"], "inputs": ["word"]}
    assert (listed["plugins"]["parts"], listed["plugins"]["half"]) == (added, {"tasks": ["half"]})
    assert listed["plugins"]["hydra-task-runner"]["engines"] == ["local", "ray"]
    assert [problem["name"] for problem in listed["problems"]] == ["half"]


def test_two_engines_with_one_name_are_refused_by_their_packages(run_task, install):
    install("one", PARTS)
    install("other", PARTS)
    with pytest.raises(Refused, match="one and other both add the engine inline"):
        run_task("score", {"engine": "inline"})
