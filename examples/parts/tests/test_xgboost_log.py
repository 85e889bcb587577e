import runner

FIT = r"""
with open("xgboost.log", "w") as log:
    log.write("[0]\ttrain-rmse:0.50000\teval-rmse:0.62500\n")
    log.write("[12:00:01] WARNING: a line of another kind\n")
    log.write("[1]\ttrain-rmse:0.25000\teval-rmse:0.37500\n")
"""


def test_a_script_that_saves_the_log_gets_its_curves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fit.py").write_text(FIT)

    record = runner.run("fit.py", {"outputs": tmp_path / "outputs"})

    assert record.metrics == {"eval/rmse": 0.375, "train/rmse": 0.25}
    assert record.curve("eval/rmse") == [(0, 0.625), (1, 0.375)]
