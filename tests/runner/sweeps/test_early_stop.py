import csv
import json
import math
import random
from pathlib import Path

import optuna
import pytest

from runner import Record
from runner.storage.ranking import Job, Objective, points_of, rank, sweep_failed
from runner.sweeps.early_stop import ObjectiveCurve, is_behind
from tests.support.watching import record_in

# A poor job never ends by itself, and saves when it is stopped.
FIT = """
    import json, os, sys, time
    from pathlib import Path
    level = float(sys.argv[2])
    with open(os.environ["RUNNER_METRICS"], "a", buffering=1) as curves:
        try:
            for step in range(1, 11):
                print(json.dumps({"step": step, "loss": level + 1 / step}), file=curves)
                if level > 5 and step == 4:
                    time.sleep(170)
        except KeyboardInterrupt:
            Path(os.environ["RUNNER_FILES"], "saved").write_text("yes")
"""


def random_curves(rng, count):
    for _ in range(count):
        level, diverges = rng.random(), rng.choice([99, 99, 99, rng.randrange(1, 30)])
        noisy = (round(level + rng.gauss(0, 0.2), 1) for _ in range(30))
        yield [(s, value if s < diverges else math.nan) for s, value in enumerate(noisy, 1)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("better", ["lower", "higher"])
@pytest.mark.parametrize("rule", ["median", "asha"])
def test_a_job_stops_at_the_step_at_which_optuna_prunes_it(rule, better):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    outcomes = set()
    for seed in range(6):
        rng = random.Random(seed)
        after = rng.randrange(1, 6)
        pruner = optuna.pruners.SuccessiveHalvingPruner(after, reduction_factor=3)
        if rule == "median":
            pruner = optuna.pruners.MedianPruner(0, after, n_min_trials=2)
        way = {"lower": "minimize", "higher": "maximize"}[better]
        study, others = optuna.create_study(direction=way, pruner=pruner), []
        for number, points in enumerate(random_curves(rng, 15)):
            if number < 2:  # Optuna prunes a lone trial for NaN, and we stop none without rivals.
                points = [(step, rng.random()) for step, _ in points]
            trial, own, theirs = study.ask(), ObjectiveCurve.of(points, better), None
            for step, value in points:
                trial.report(value, step)
                if trial.should_prune():
                    theirs = step
                    break
            behind = (s for n, s in enumerate(own.steps) if is_behind(rule, own, n, others, after))
            assert next(behind, None) == theirs, (seed, number)
            # Its median counts only the trials that are complete.
            study.tell(trial, 0.0)
            others.append(ObjectiveCurve.of(points[:theirs], better))
            outcomes.add(theirs)
    assert None in outcomes
    assert len(outcomes) > 3


def test_a_point_with_a_stopped_repeat_cannot_win_and_fails_nothing():
    jobs = [
        Job({"lr": 1}, "a", "succeeded", "t/v0001", metrics={"loss": 1}),
        Job({"lr": 2}, "b", "succeeded", "t/v0002", metrics={"loss": 2}),
        Job({"lr": 1}, "a", "stopped", "t/v0003", metrics={"loss": 0}, stopped_at=0),
    ]
    assert rank(points_of(jobs), Objective("loss", "lower")).best == 1
    assert not sweep_failed(jobs)


@pytest.mark.parametrize(("rule", "jobs"), [("median", 1), ("asha", 2)])
def test_a_sweep_stops_its_poor_job_and_says_so(cli, write, tmp_path, rule, jobs):
    write({"fit.py": FIT})
    objective = {"median": "min:loss", "asha": "min(loss)"}[rule]
    keys = [f"objective={objective}", f"early_stop={rule}", "early_stop_after=2", f"jobs={jobs}"]
    done = cli("-m", *keys, "fit.py", "--level", "2,1,9,0")
    assert done.returncode == 0, done.stderr
    *runs, sweep = map(Path, done.stdout.splitlines())
    poor = Record.load(runs[2])
    assert (poor.status, (poor.path / "files/saved").read_text()) == ("stopped", "yes")
    assert record_in(poor.path)["status"] == "interrupted"  # which a released runner can read
    assert "Best: level=0" in done.stderr
    for text in (done.stderr, (sweep / "report.html").read_text()):
        assert "(stopped at step 4)" in text
        assert "of 4 jobs. That saved about" in text
    rows = csv.DictReader((sweep / "summary.csv").read_text().splitlines())
    assert [row["stopped_at"] for row in rows][2:] == ["4", ""]
    again = cli("resume", sweep)
    assert (again.returncode, again.stdout.split()[:-1]) == (0, list(map(str, runs)))


def test_a_large_grid_runs_in_mixed_order_and_is_listed_as_typed(cli):
    logs = 'echo "{\\"loss\\": $1}" > "$RUNNER_METRICS"'
    keys = ["objective=min:loss", "early_stop=asha", "level=range(9)"]
    *runs, sweep = cli("-m", *keys, "--", "sh", "-c", logs, "sh", "{level}").stdout.split()
    assert [record_in(run)["metrics"]["loss"] for run in runs] == [*range(9)]
    assert runs != sorted(runs)
    assert json.loads(Path(sweep, "sweep.json").read_text())["verdict"]["best"] == 0


def test_repeats_of_one_point_do_not_compete(cli, write):
    slower = FIT.replace("time.sleep(170)", "time.sleep(0.5)")
    write({"fit.py": slower})
    keys = ["objective=min:loss", "early_stop=asha", "early_stop_after=1"]
    done = cli("-m", *keys, "fit.py", "--seed", "1,9")
    assert [Record.load(run).status for run in done.stdout.split()[:2]] == ["succeeded"] * 2


def test_optuna_hears_of_a_pruned_trial(cli, write, tmp_path, add_to_path):
    # Optuna's own storages are out of reach, so its one door is watched.
    spy = """
        import atexit, json, optuna
        from optuna.samplers import RandomSampler

        class Scripted(RandomSampler):
            def __init__(self, seed=None):
                super().__init__()
            def sample_independent(self, study, trial, name, distribution):
                return [1, 9, 0][trial.number]
            def after_trial(self, study, trial, state, values):
                print(json.dumps([state.name, values]), file=open("told", "a"), flush=True)
    """
    write({"fit.py": FIT, "lib/spy.py": spy})
    add_to_path(tmp_path / "lib")
    sweeper = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=random", "hydra.sweeper.n_trials=3"]
    sweeper += ["hydra.sweeper.n_jobs=1", "hydra.sweeper.sampler._target_=spy.Scripted"]
    keys = ["objective=min:loss", "early_stop=asha"]
    done = cli("-m", *keys, *sweeper, "fit.py", "--level", "0,1,9")
    assert done.returncode == 0, done.stderr
    told = list(map(json.loads, (tmp_path / "told").read_text().splitlines()))
    assert [state for state, _ in told] == ["COMPLETE", "PRUNED", "COMPLETE"]


def test_it_needs_an_objective_and_warns_of_one_without_a_curve(typed, write, tmp_path):
    write({"fit.py": "def fit(x: int = 0):\n    return {'loss': x}\n"})
    refused = typed("-m", "fit.py:fit", "x=1,2", "early_stop=median")
    assert (refused.returncode, "objective=" in refused.stderr) == (2, True)
    assert not (tmp_path / "outputs").exists()
    keys = ["objective=min:loss", "early_stop=asha", "early_stop_after=0"]
    done = typed("-m", "fit.py:fit", "x=1,2", *keys)
    assert (done.returncode, "loss has no curve" in done.stderr) == (0, True)
    assert "stopped at" not in done.stderr


def test_a_job_in_its_first_epoch_is_held_against_the_others_first():
    def curve(offset, epochs):
        losses = [(n % 4, offset + 10 / (n + 1)) for n in range(4 * epochs)]
        return ObjectiveCurve.of(losses, "lower")

    others = [curve(2, epochs=5), curve(3, epochs=5)]
    assert [is_behind("median", curve(q, epochs=1), 1, others, 1) for q in (1, 4)] == [False, True]
