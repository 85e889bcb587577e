from tests.support.serving.mock_server import serving


def test_a_sweep_plots_throughput_against_p99_and_a_run_its_latencies_and_timeline(cli, feed):
    with serving("pipeline+http") as mock:
        load = (f"endpoints={mock.endpoint}", f"data.in={feed}", "requests=20", "warmup=0")
        done = cli("sweep=serving_load", *load, "threads=1,2", "batch_size=4")
    assert done.returncode == 0, done.stderr
    *runs, sweep = done.stdout.splitlines()
    assert (len(runs), len(mock.batches)) == (2, 40)
    assert "latency_ms_p99 against samples_per_s" in (cli.cwd / sweep / "report.html").read_text()
    page = (cli.cwd / cli("report", runs[0]).stdout.strip()).read_text()
    assert page.count("<svg") == 3
    assert mock.endpoint in page
