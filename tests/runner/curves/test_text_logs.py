"""Tables, JSON Lines and printed lines."""

import csv
import io
import json
import os
import random
from pathlib import Path

import pytest

from runner.curves.readers.json_lines import JsonLines
from runner.curves.readers.printed import Printed
from runner.curves.readers.tables import CsvLog

CURVES = {"loss": [(0, 0.5), (1, 0.25)], "val/acc": [(1, 0.75)]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metrics.csv", "loss,step,val/acc\n0.5,0,\n0.25,1,\n,1,0.75\n"),
        ("summary.csv", "\ufeffepoch,loss,val/acc\r\n0,0.5,\r\nepoch,loss,val/acc\r\n1,.25,.75"),
        ("results.csv", "   epoch,    loss,  val/acc\n    0,   0.5,  \n\n    1, 2.5e-1, 0.75\n"),
        ("training.log", "epoch;loss;val/acc\n0;0,5;NA\n1;0,25;0,75\n"),
        ("LOG.TSV", 'My run\nStep\t"loss"\tval/acc\twho\r0\t0.5\t\tme\r1\t0.25\t0.75\t1_0\r'),
        (
            "log.jsonl",
            '\ufeff{"lr": 1}\r\n{"epoch": 0, "loss": 0.5, "val/acc": null, "ok": true}\r\n\r\n'
            '{"epoch": 1, "loss": "0.25", "val/acc": 0.75, "each": [1], "phase": "x"}',
        ),
    ],
)
def test_a_log_as_it_is_really_saved(run, name, text):
    run.write(name, text)
    assert (run.finish(), run.warnings) == (CURVES, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.csv", "id,score\n" + "1,0.5\n" * 9),
        ("predictions.csv", "epoch,id,score\n" + "".join(f"3,{n},0.5\n" for n in range(9))),
        ("sensor.csv", "epoch,celsius\n1700000000,21\n1700000060,22\n"),
        ("corpus.jsonl", '{"id": 1, "text": "step"}\n' * 200),
        ("weights.csv", random.Random(0).randbytes(1 << 16)),
        ("one_line.jsonl", b"x" * (3 << 20)),
    ],
    ids=lambda each: each[:16],
)
def test_data_is_no_curve_and_no_warning(run, name, text):
    run.write(name, text)
    assert (run.finish(), run.warnings) == ({}, [])


def test_a_cell_that_is_nearly_a_number_is_named(run):
    run.write("log.csv", 'step,loss,when\n0,"1,255.5",12:30\n1,0.5,12:31\n')
    assert run.finish() == {"loss": [(1, 0.5)]}
    assert run.warnings == ["the curves in files/log.csv: '1,255.5' under loss is no plain number"]


def test_a_last_row_that_a_kill_may_have_cut_short_is_no_point(run):
    run.write("metrics.csv", "step,loss\n0,0.125\n1,0.1")
    assert run.finish(has_succeeded=False) == {"loss": [(0, 0.125)]}


@pytest.mark.parametrize("seed", range(20))
def test_rows_arrive_whole_however_the_bytes_are_cut(seed):
    chance, names = random.Random(seed), ["größe", "a, b", 'say "x"']
    rows = [
        {"step": step, **{name: chance.gauss(0, 1e-4) for name in names if chance.random() < 0.7}}
        for step in range(9)
    ]
    writer = csv.DictWriter(
        table := io.StringIO(), ["step", *names], delimiter=chance.choice(",;\t")
    )
    writer.writeheader()
    writer.writerows(rows)
    lines = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    expected = [(name, row["step"], row[name]) for row in rows for name in names if name in row]
    for reader, text in ((CsvLog(Path("a.csv")), table.getvalue()), (JsonLines(Path("a")), lines)):
        stream, found = io.BytesIO(text.encode()), []
        while piece := stream.read(chance.randint(1, 40)):
            found += reader.feed(piece)
        assert (found, reader.problem) == (expected, "")


def test_a_pattern_takes_the_numbers_in_its_braces():
    patterns = ["Epoch [{step}/{}] loss {loss}", "acc: {val/acc}%", "never {x}"]
    reader = Printed(patterns, Path("run.log"))
    lines = (
        "INFO Epoch [3/10]   loss 1.5e-3, acc:97.5%\ntop_acc: 1%\nacc: -inf%\nEpoch [4/10] loss ?\n"
    )
    assert list(reader.feed(lines.encode())) == [
        ("loss", 3, 0.0015),
        ("val/acc", 0, 97.5),
        ("val/acc", 1, float("-inf")),
    ]
    assert reader.unmatched == ["never {x}"]


def test_a_global_step_goes_before_one_that_restarts(run):
    run.write("metrics.csv", "step,global_step,loss\n0,0,3\n1,1,2\n0,2,1\n")
    assert run.finish() == {"loss": [(0, 3), (1, 2), (2, 1)]}


def test_predictions_do_not_take_the_place_of_a_curve(run):
    run.write("predictions.jsonl", '{"epoch": 1, "loss": 7}\n' * 50)
    run.write("metrics.csv", "epoch,loss\n0,2\n1,1\n")
    assert run.finish() == {"loss": [(0, 2), (1, 1)]}


def test_results_that_an_earlier_run_left_in_the_folder_are_not_this_runs(run):
    old, new = {"eval_accuracy": 0.9}, {"predict_accuracy": 0.1}
    for split, results in {"eval": old, "predict": new, "all": old | new}.items():
        (run.files / f"{split}_results.json").write_text(json.dumps(results))
    os.utime(run.files / "eval_results.json", (1e9, 1e9))
    run.write("all_results.json", " ")
    assert run.finish() == {"predict_accuracy": [(0, 0.1)]}


@pytest.mark.parametrize(
    ("pattern", "line", "values"),
    [("nll {a}", "nll 1,234.5, acc 1", [1234.5]), ("at {a},{b}", "at 1,234", [1, 234])],
)
def test_a_comma_groups_digits_unless_the_pattern_has_it(pattern, line, values):
    assert [value for *_, value in Printed([pattern], Path("run.log")).read_line(line)] == values
