"""Logs that grow, are rewritten, repeat each other, or belong to other runs."""

import json
import os
import shutil

from runner.storage.found import as_metrics
from tests.support.logs import FollowedRun, scalars


def test_a_table_that_is_rewritten_for_a_new_column_repeats_no_point(run):
    run.write("metrics.csv", "loss,step\n4,0\n3,1\n2")
    assert run.poll() == {"loss": [(0, 4), (1, 3)]}
    run.write("metrics.csv", "", "wb")
    run.poll()
    run.write("metrics.csv", "acc,loss,step\n,4,0\n,3,1\n,2,2\n9,,2\n")
    assert run.poll() == run.finish() == {"loss": [(0, 4), (1, 3), (2, 2)], "acc": [(2, 9)]}


def test_a_later_version_replaces_the_steps_that_it_logs_again(run):
    run.write("csv/version_0/metrics.csv", "step,loss\n0,9\n1,8\n2,7\n3,6\n")
    run.poll()
    run.write("csv/version_1/metrics.csv", "step,loss\n2,5\n3,4\n")
    assert run.finish() == {"loss": [(0, 9), (1, 8), (2, 5), (3, 4)]}


def test_two_logs_of_one_format_keep_apart_the_names_that_they_share(run):
    run.write("train.jsonl", '{"step": 1, "loss": 2, "lr": 3}\n')
    run.write("eval.jsonl", '{"step": 1, "loss": 4}\n')
    assert run.finish() == {"train/loss": [(1, 2)], "lr": [(1, 3)], "eval/loss": [(1, 4)]}


def test_a_curve_in_two_formats_is_one_and_outlives_its_file(run):
    history = [{"step": 4, "loss": 3, "eval_loss": 2}, {"step": 8, "loss": 1, "train_loss": 2}]
    for tag, points in {"train/loss": [(4, 3), (8, 1)], "eval/loss": [(4, 2), (8, 5)]}.items():
        run.write("runs/events.out.tfevents.1", scalars(tag, points))
    for count in (1, 2):
        state = json.dumps({"log_history": history[:count]})
        run.write(f"checkpoint-{count}/trainer_state.json", state)
        run.poll()
    shutil.rmtree(run.files)
    expected = {"loss": [(4, 3), (8, 1)], "eval_loss": [(4, 2), (8, 5)], "train_loss": [(8, 2)]}
    assert run.finish() == expected


def test_what_the_code_logs_wins_and_stays_as_it_was_written(run):
    run.write("log.jsonl", '{"step": 0, "loss": 9, "acc": 1}\n')
    run.poll()
    with run.metrics.open("a", buffering=1) as stream:
        print('{"step": 5,  "loss"', end="", file=stream, flush=True)
        run.write("log.jsonl", '{"step": 1, "loss": 8, "acc": 2}\n')
        run.poll()
        print(": 0.5}", end="", file=stream)
    assert run.finish() == {"loss": [(5, 0.5)], "acc": [(0, 1), (1, 2)]}
    assert run.metrics.read_text().startswith('{"step": 5,  "loss": 0.5}\n')


def test_a_shared_log_counts_from_where_a_run_began_and_for_neither_of_two_at_once(tmp_path):
    def append(run, text):
        size = log.stat().st_size
        with log.open("a") as stream:
            stream.write(text)
        run.poll((str(log), size))

    (log := tmp_path / "log.csv").write_text("epoch,loss\n" + "0,9\n" * 5)
    alone, one, other = (FollowedRun(tmp_path / "outputs", f"t/v000{n}") for n in (1, 2, 3))
    append(alone, "1,8\n")
    assert (alone.finish(), alone.warnings) == ({"loss": [(1, 8)]}, [])
    append(one, "2,7\n")
    append(other, "3,6\n")
    for run in (one, other):
        assert (run.finish(), ["another run" in each for each in run.warnings]) == ({}, [True])
    assert not (tmp_path / "outputs/.logs").exists()


def test_a_copy_of_an_older_log_and_a_link_to_one_are_not_the_runs(run, tmp_path):
    (old := tmp_path / "metrics.csv").write_text("step,loss\n0,9\n")
    (run.files / "link.csv").symlink_to(old)
    os.utime(old, (1e9, 1e9))
    shutil.copy2(old, run.files)
    os.mkfifo(run.files / "pipe.csv")
    assert run.finish() == {}


def test_a_resumed_run_has_the_points_that_a_kill_left_uncopied(run, tmp_path):
    run.write("summary.csv", "epoch,loss\n0,9\n1,8\n2,7\n")
    resumed = FollowedRun(tmp_path / "outputs", "train/v0002", resumes=run.record)
    shutil.copy2(run.files / "summary.csv", resumed.files)
    resumed.poll()
    resumed.write("summary.csv", "2,6\n3,5\n")
    assert resumed.finish() == {"loss": [(0, 9), (1, 8), (2, 6), (3, 5)]}


def test_past_a_limit_it_keeps_the_first_and_warns(run, monkeypatch):
    monkeypatch.setattr("runner.curves.log_file.MAX_POINTS", 2001)
    run.write("wide.jsonl", json.dumps({"step": 0, **{f"n{n}": n for n in range(2001)}}))
    run.write("long.csv", "step,x\n" + "".join(f"{n},1\n" for n in range(2002)))
    curves = run.finish()
    assert (len(curves), len(curves["x"])) == (2001, 2001)
    assert {"2,000 names", "2,001 points"} == {
        limit for limit in ("2,000 names", "2,001 points") if limit in " ".join(run.warnings)
    }


def test_scores_on_held_out_data_come_first_and_hide_no_setting():
    found = ["epoch", "lr", "grad_norm", "eval_runtime", "loss", "eval_loss", "eval_accuracy"]
    metrics = as_metrics(dict.fromkeys([*found, "mine"], 1), found, {"lr": 0.1, "loss": "mse"})
    assert list(metrics)[:4] == ["mine", "eval_accuracy", "eval_loss", "loss"]
    assert "lr" not in metrics
