from runner import Record

# It can end in no other way, and saves when it is stopped.
ENDLESS = ["sh", "-c", "trap 'touch $RUNNER_FILES/saved; exit 0' INT; sleep 170"]


def test_a_run_past_its_timeout_fails_after_saving_and_its_sweep_goes_on(cli):
    done = cli("-m", "timeout=1s", "seed=1,2", "--", *ENDLESS)
    runs = [Record.load(path) for path in done.stdout.split()[:-1]]
    assert done.returncode == 1
    assert [(run.status, run.error) for run in runs] == [("failed", "it ran past timeout=1s")] * 2
    assert all((run.path / "files/saved").exists() for run in runs)


def test_a_pipelines_timeout_ends_its_step(cli, write):
    write({"flow.yaml": "steps:\n  nap:\n    command: sleep 170\n"})
    done = cli("flow.yaml", "timeout=1s")
    assert (done.returncode, Record.load(done.stdout.strip()).status) == (1, "failed")


def test_a_timeout_needs_its_unit(typed):
    for text in ("30", "2m", "0s", "-1h"):
        refused = typed(f"timeout={text}", "--", "true")
        assert (refused.returncode, "90min" in refused.stderr) == (2, True)


def test_a_task_keeps_the_words_that_it_has(typed, write):
    write(
        {
            "f.py": "def f(timeout: int = 1, early_stop: bool = False):\n    return timeout\n",
            "flow.yaml": "timeout: 30\nearly_stop: true\nsteps:\n  a:\n    command: echo\n",
        }
    )
    done = typed("f.py:f", "timeout=7", "early_stop=true", "runner.timeout=1h")
    assert Record.load(done.stdout.strip()).metrics == {"result": 7}
    assert typed("timeout=5", "--", "test", "{timeout}", "=", "5").returncode == 0
    assert typed("flow.yaml").returncode == 0
