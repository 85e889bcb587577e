"""One training in several processes is one run. Launchers are simulated by their variables."""

import json
import os
import sys
from pathlib import Path

import pytest

from runner import ranks
from tests.support.watching import record_in

LAUNCHERS = {
    "torchrun": "RANK={} WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500",
    "srun": "SLURM_PROCID={} SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0",
    "mpirun": "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=a",
}
TRAINER = """
    import os, sys
    from runner import log_metrics
    NAMES = "RANK SLURM_PROCID OMPI_COMM_WORLD_RANK SUBMITIT_LOCAL_GLOBALID LOCAL_RANK".split()
    RANK = int(next((os.environ[name] for name in NAMES if name in os.environ), 0))

    def fit(folder=""):
        open(f"{folder or os.environ['RUNNER_FILES']}/shard-{RANK}", "a").write("x")
        print("hello from", RANK)
        log_metrics({"loss": 10 + RANK, f"memory{RANK}": 1}, step=0)
        if os.environ.get("FAILS") == str(RANK):
            sys.exit(3)
        return {"score": 20 + RANK}
"""
APP = """
    import hydra, os, subprocess, sys, trainer
    from hydra.core.hydra_config import HydraConfig

    @hydra.main(".", "config", None)
    def main(cfg):
        folder = HydraConfig.get().runtime.output_dir
        if cfg.relaunch and not trainer.RANK:  # as Lightning does
            words = [*sys.argv, f'hydra.run.dir="{folder}"', "hydra.job.name=train_ddp_process_1"]
            rank = {"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2"}
            subprocess.run([sys.executable, *words], env={**os.environ, **rank}, check=True)
        print("values", cfg.time, cfg.sweep if "sweep" in cfg else "")
        return trainer.fit(folder)
    main()
"""
METRICS = {"loss": 10, "memory0": 1, "memory1": 1}
CONFIG = "lr: 0.1\nrelaunch: false\ntime: ${now:%S.%f}\n"


@pytest.fixture(autouse=True)
def project(write):
    script = "import trainer; trainer.fit()"
    write({"trainer.py": TRAINER, "app.py": APP, "script.py": script, "config.yaml": CONFIG})


def variables(launcher, rank):
    return dict(pair.split("=") for pair in LAUNCHERS[launcher].format(rank).split())


@pytest.fixture
def launch(cli):
    """Starts runner once for each rank, and returns each one's exit status and standard output."""

    def launch(launcher, *words, **more):
        started = [
            cli.start(
                *(word.format(rank=rank) for word in words),
                env={**os.environ, **variables(launcher, rank), **more},
            )
            for rank in (1, 0)
        ]
        outputs = [each.communicate(timeout=100)[0].strip() for each in started]
        return [each.returncode for each in started[::-1]], outputs[::-1]

    return launch


def shards(run):
    return [file.read_text() for file in sorted(Path(run).glob("files/shard-*"))]


def all_runs(tmp_path):
    return sorted(tmp_path.glob("outputs/*/v*/run.json"))


@pytest.mark.parametrize(
    ("launcher", "words"),
    [
        ("srun", ["app.py", "lr=0.2"]),
        ("torchrun", ["script.py", "--local-rank={rank}"]),
        ("torchrun", ["script.py", "--node_rank", "{rank}"]),
        ("mpirun", ["trainer.py:fit"]),
    ],
)
def test_the_ranks_of_a_launcher_make_one_run(launch, tmp_path, launcher, words):
    statuses, (run, nothing) = launch(launcher, *words)
    assert (statuses, nothing, len(all_runs(tmp_path))) == ([0, 0], "", 1)
    returned = {} if words[0] == "script.py" else {"score": 20}
    assert (shards(run), record_in(run)["metrics"]) == (["x", "x"], METRICS | returned)
    assert "hello from 1" in Path(run, "run.log").read_text()


def test_a_rank_that_fails_fails_the_run_and_the_ranks_resume_as_one(launch, tmp_path):
    statuses, (run, _) = launch("srun", "app.py", FAILS="1")
    assert (statuses, record_in(run)["error"][:30]) == ([1, 1], "rank 1: app.py exited with 3\nI")
    statuses, (run, _) = launch("srun", "resume", "app/v0001", SLURM_JOB_ID="8")
    assert (statuses, shards(run), len(all_runs(tmp_path))) == ([0, 0], ["xx", "xx"], 2)


def test_every_rank_has_the_runs_files_as_it_is_imported(launch, write):
    source = """
        import os, pathlib
        FILES, RANK = pathlib.Path(os.environ["RUNNER_FILES"]), os.environ["RANK"]
        HAS_CHECKPOINT, LOG = (FILES / "shard-1").exists(), open(FILES / f"log-{RANK}", "a")
        def fit():
            print(HAS_CHECKPOINT, file=LOG, flush=True)
            (FILES / f"shard-{RANK}").touch()
    """
    write({"early.py": source})
    launch("torchrun", "early.py:fit")
    statuses, (run, _) = launch("torchrun", "resume", "early_fit/v0001")
    logs = [Path(run, f"files/log-{rank}").read_text().split() for rank in (0, 1)]
    assert (statuses, logs) == ([0, 0], [["False", "True"]] * 2)


def test_apps_that_a_command_starts_in_turn_have_a_folder_each(typed, write):
    write({"each.sh": f"for n in 4 8; do {sys.executable} app.py +lora_rank=$n; done"})
    run = Path(typed("--", "sh", "each.sh").stdout.strip())
    assert [file.read_text() for file in run.glob("files/**/shard-0")] == ["x", "x"]


@pytest.mark.parametrize("words", [["join=false", "script.py"], ["script.py", "--rank=1{rank}"]])
def test_tasks_that_are_not_one_training_have_a_run_each(launch, words):
    statuses, runs = launch("srun", *words)
    assert (statuses, [record_in(run)["metrics"]["loss"] for run in runs]) == ([0, 0], [10, 11])


def test_a_launcher_under_runner_makes_one_run_with_rank_0s_values(typed, write, tmp_path):
    starts = (f"{LAUNCHERS['torchrun'].format(n)} {sys.executable} app.py lr=0.2" for n in (0, 1))
    write({"launch.sh": "\n".join(starts)})
    run = typed("--", "sh", "launch.sh").stdout.strip()
    record = record_in(run)
    assert (shards(run), record["metrics"]) == (["x", "x"], METRICS | {"score": 20})
    assert (record["settings"]["lr"], len(list(tmp_path.glob("outputs/[!.]*")))) == (0.2, 1)


def test_a_rank_started_from_argv_joins_though_the_config_asks_for_a_sweep(typed, write, tmp_path):
    write({"config.yaml": CONFIG + "hydra: {mode: MULTIRUN}\nsweep: ${hydra:sweep.dir}"})
    done = typed("app.py", "lr=1,2", "relaunch=true")
    *runs, sweep = done.stdout.split()
    assert ([shards(run) for run in runs], len(all_runs(tmp_path))) == ([["x", "x"]] * 2, 2)
    assert [record_in(run)["metrics"]["score"] for run in runs] == [20, 20]
    assert not Path("multirun").exists()
    # `now` and the sweep's folder are one value for the whole sweep, as in Hydra.
    logs = [Path(run, "run.log").read_text().splitlines() for run in runs]
    (values,) = {[line for line in log if line.startswith("values")][-1] for log in logs}
    assert values.endswith(f" {sweep}")


def test_now_is_one_value_for_a_sweep_of_a_command(typed):
    runs = typed(
        "-m", "n=1,2", "t=${now:%S.%f}", "--", "sh", "-c", "echo {t} {n} > {files}/t"
    ).stdout
    first, second = (Path(run, "files/t").read_text().split()[0] for run in runs.split()[:2])
    assert float(first) == float(second)


def test_submitits_tasks_make_one_run_for_each_job(cli, tmp_path):
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.tasks_per_node=2"]
    done = cli("-m", "app.py", "lr=1", *launcher)
    assert done.returncode == 0, done.stderr
    run, sweep = done.stdout.split()
    assert (shards(run), len(all_runs(tmp_path))) == (["x", "x"], 1)
    (job,) = json.loads(Path(sweep, "sweep.json").read_text())["jobs"]
    assert (job["status"], record_in(run)["metrics"]["score"]) == ("succeeded", 20)


@pytest.mark.parametrize(
    "given",
    [
        "RANK=0 WORLD_SIZE=1",
        "SLURM_PROCID=0 SLURM_NTASKS=4",  # a batch script, before any srun
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1",  # srun --pty bash
        "RANK=first WORLD_SIZE=many",
    ],
)
def test_a_process_on_its_own_waits_for_no_rank(monkeypatch, given):
    for pair in given.split():
        monkeypatch.setenv(*pair.split("="))
    assert (ranks.launch(), ranks.is_main_rank()) == (None, True)
