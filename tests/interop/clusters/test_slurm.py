from runner import Record
from tests.support.watching import bytes_in


def test_submitit_runs_a_sweep_as_jobs_and_the_same_command_reuses_them(cli, shards, resized):
    command = ["-m", "task=wds_resize", f"data.in={shards}", "image.size=224,96"]
    command += ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"]
    for units in ("computed", "reused"):
        result = cli(*command)
        assert result.returncode == 0, result.stderr
        *runs, sweep = result.stdout.split()
        records = [Record.load(run) for run in runs]
        assert [(r.settings["image.size"], r.units[units]) for r in records] == [(224, 6), (96, 6)]
        assert len({record.pid for record in records} - {cli.started[-1].pid}) == 2
        assert bytes_in(records[0].path / "shards") == resized
        assert len((cli.cwd / sweep / "summary.csv").read_text().splitlines()) == 3
