import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xxhash

from runner import Config, Failed, Input, Output, Record, Refused, Task
from tests.support.watching import record_in


def test_the_record_tells_the_run(run_task, texts):
    record = run_task("shout", {"data.in": texts, "suffix": "!"})
    stored = record_in(record.path)
    assert (stored["format"], stored["task"], stored["status"]) == (1, "shout", "succeeded")
    assert stored["metrics"] == {"characters": 9}
    assert stored["units"] == {"computed": 3, "reused": 0, "failed": 0}
    assert (stored["inputs"]["data.in"]["files"], stored["inputs"]["data.in"]["size"]) == (3, 9)
    names = b"1.txt\n2.txt\n10.txt\n"
    assert stored["outputs"]["names"]["checksum"] == f"xxh3:{xxhash.xxh3_128_hexdigest(names)}"
    assert stored["outputs"]["loud"]["size"] == 12
    assert stored["versions"]["toy-tasks"] == "1.0"
    assert stored["changed"] == ["data.in", "suffix"]
    assert Record.load(record.path.with_name("latest")) == record


def test_latest_stays_on_the_newest_success(run_task):
    good, bad = run_task("score"), run_task("score", {"fail_at": 1})
    assert (bad.path.name, bad.path.with_name("latest").resolve()) == ("v0002", good.path)


def test_a_run_works_outside_the_main_thread(run_task, texts):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run_task, "shout", {"data.in": texts}).result().status == "succeeded"


def writing_then(error):
    def function(settings, run):
        run.output("a").write_text("so far")
        if error:
            raise error
        return {"fine": 1, "odd": float("nan")}

    return Task("t", function, Config, outputs={"a": Output("a.txt"), "b": Output("b.txt")})


def test_a_missing_declared_output_fails_the_run(run_task):
    record = run_task(writing_then(None))
    assert (record.status, record.metrics) == ("failed", {"fine": 1})
    assert record.error == "the task didn't write its declared output b.txt"


def test_an_expected_failure_keeps_its_evidence(run_task):
    record = run_task(writing_then(Failed("no good", {"errors": 2})))
    assert (record.error, record.metrics) == ("no good", {"errors": 2})
    assert (record.path / "a.txt").read_text() == "so far"


def test_a_crash_publishes_nothing_and_logs_its_traceback(run_task):
    record = run_task(writing_then(ZeroDivisionError("oops")))
    assert record.error.startswith("ZeroDivisionError: oops")
    assert not (record.path / "a.txt").exists()
    assert "Traceback" in (record.path / "run.log").read_text()


def rewrite(run, **fields):
    (run / "run.json").write_text(json.dumps(record_in(run) | fields))


def test_a_newer_format_is_refused_by_name(run_task):
    rewrite(run := run_task("score").path, format=2)
    with pytest.raises(Refused, match="has format 2"):
        Record.load(run)


def test_a_run_on_another_host_lives_by_its_heartbeat(run_task):
    rewrite(run := run_task("score").path, status="running", host="elsewhere")
    assert Record.load(run).status == "running"
    os.utime(run / "run.json", (time.time() - 600,) * 2)
    assert Record.load(run).status == "interrupted"


def test_a_later_process_with_the_same_number_is_not_the_run(run_task):
    rewrite(run := run_task("score").path, status="running")
    assert Record.load(run).status == "running"
    rewrite(run, pid_started=1.0)
    assert Record.load(run).status == "interrupted"


def test_python_settings_can_be_numpy_values_and_earlier_runs(run_task, texts):
    assert run_task("score", {"x": np.float64(3), "y": np.int64(1)}).metrics["score"] == 11
    earlier = run_task("shout", {"data.in": Input(texts)})
    assert (
        run_task("shout", {"data.in": earlier}).inputs["data.in"]["runs"][0]["run"] == earlier.name
    )
