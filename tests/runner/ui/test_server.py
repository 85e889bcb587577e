import html
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import psutil
import pytest

from runner.storage.dropped import record_dropped
from runner.storage.notes import note_of
from runner.storage.pulled import Pulled
from runner.ui import server
from runner.ui.address import ViewAddress
from runner.ui.root import Root
from runner.ui.table import runs_view
from tests.support import ROOT
from tests.support.browser import LivePage
from tests.support.records import write_pipeline, write_run

pytestmark = pytest.mark.slow
SECRET = '{"step": 1, "secret": 1}\n{"step": 2, "secret": 2}\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with LivePage(tmp_path_factory.mktemp("ui") / "outputs") as page:
        yield page


def ask(site, path, body=None, **headers):
    """Sends the path as it is, where a client would tidy it."""
    headers = {"Authorization": f"Bearer {site.token}", **headers}
    with closing(http.client.HTTPConnection("127.0.0.1", site.port)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.text = html.unescape(response.read().decode(errors="replace"))
    return response


def crawl(site, path):
    """Returns the text of a view, with its parts and its lines."""
    response = ask(site, path)
    assert response.status == 200, path
    more = re.findall(r'data-(?:part|lines)="([^"]+)"', response.text)
    return response.text + "".join(crawl(site, each) for each in more)


def rows(site, query):
    return re.findall(r'data-choose="[^/]+/v0*(\d+)"', ask(site, f"/?{query}").text)


def test_nothing_of_a_run_is_shown_or_done_without_the_token(site):
    run = write_run(site.outputs, "locked/v0001", settings={"word": "hidden"})
    paths = ["/", "/runs/locked/v0001", "/file?run=locked/v0001&path=run.json", "/lines"]
    for given in ("", "Bearer wrong", "Bearer é"):
        answers = [ask(site, path, Authorization=given) for path in paths]
        answers.append(ask(site, "/note?run=locked/v0001", "mine", Authorization=given))
        assert {(each.status, "hidden</" in each.text) for each in answers} == {(403, False)}
        assert all(str(site.outputs) not in each.text for each in answers)
    assert note_of(run.path) == ""
    assert ask(site, f"/?token={site.token}", Authorization="").status == 200


def test_a_foreign_host_or_origin_is_refused_and_a_tunnels_port_is_not(site):
    run = write_run(site.outputs, "origins/v0001")
    for host in ("example.org", f"127.0.0.1.example.org:{site.port}", "localhost@example.org", ""):
        assert ask(site, "/", Host=host).status == 403
    for origin in ("http://example.org", "null", f"http://127.0.0.1:{site.port + 1}"):
        assert ask(site, "/note?run=origins/v0001", "theirs", Origin=origin).status == 403
    assert note_of(run.path) == ""
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(site, "/note?run=origins/v0001", "ours", **tunnel).status == 200
    assert note_of(run.path) == "ours"
    connections = psutil.Process(site.process.pid).net_connections()
    assert {each.laddr.ip for each in connections if each.status == "LISTEN"} == {"127.0.0.1"}


def test_no_path_and_no_link_leads_out_of_the_runs(site, tmp_path):
    (secret := tmp_path / "secret.png").write_text(SECRET)
    outside = write_run(tmp_path, "other/v0001", settings={"secret": 1}, curves="../../secret.png")
    plain = write_run(site.outputs, "links/v0001", curves="metrics.jsonl", sources="code")
    write_run(site.outputs, "links/v0002", curves=str(secret), sources="code")
    (site.outputs / "beside.txt").write_text(SECRET)
    for folder in ("v0001/code", "v0002/code", ".notes"):
        (site.outputs / "links" / folder).mkdir()
    for name in ("metrics.jsonl", "run.log", ".usage.jsonl", "code/a.py", "../.notes/v0001.txt"):
        (plain.path / name).symlink_to(secret)
    (plain.path / "files").symlink_to(tmp_path)
    (plain.path / "up").symlink_to("../..")
    (site.outputs / "links/v0003").symlink_to(outside.path)
    (site.outputs / "linked").symlink_to(outside.path.parent)
    os.mkfifo(plain.path / "pipe")

    files = ["../../beside.txt", "%2e%2e/%2e%2e/beside.txt", secret, "files/secret.png", "run.log"]
    for path in [
        *(
            f"/file?run=links/v0001&path={each}"
            for each in [*files, "up/beside.txt", "pipe", "%00"]
        ),
        *(f"/parts/files?run=links/v0001&path={each}" for each in ("files", "up", "..")),
        *(f"/file?run={each}&path=run.json" for each in (outside.path, "links/..", "../outputs")),
        *("/runs/links/v0003", "/runs/linked/v0001", "/runs/../other", "/static/../routes.py"),
    ]:
        answer = ask(site, path)
        assert (answer.status in (400, 404), '"secret"' in answer.text) == (True, False), path
    views = [f"/runs/links/v0001?tab={tab}" for tab in ("overview", "log", "files")]
    views += ["/", "/runs/links/v0002", "/compare?run=links/v0001&run=links/v0002"]
    assert [view for view in views if "secret" in crawl(site, view)] == []


def test_a_runs_own_html_and_svg_are_never_served_as_the_pages(site):
    run = write_run(site.outputs, "pages/v0001")
    kinds = {}
    for name in ("a.html", "a.svg", "a.xhtml", "a.js", "a.png", "a"):
        (run.path / name).write_text("<script>alert(1)</script>")
        headers = ask(site, f"/file?run=pages/v0001&path={name}").headers
        assert headers["content-security-policy"].startswith("sandbox;")
        assert headers["x-content-type-options"] == "nosniff"
        kinds[name] = headers.get_content_type(), headers.get_content_disposition()
    assert kinds == {
        "a.html": ("text/plain", "inline"),
        "a.js": ("text/plain", "inline"),
        "a.png": ("image/png", "inline"),
        "a.svg": ("image/svg+xml", "attachment"),
        "a.xhtml": ("application/octet-stream", "attachment"),
        "a": ("application/octet-stream", "attachment"),
    }


def test_the_table_filters_sorts_and_pages_with_live_runs_on_top(site):
    # A record that has just been written on another host counts as live.
    write_run(site.outputs, "many/v0001", status="queued", host="far", ended=None)
    for n in range(2, 61):
        fields = {"settings": {"lr": n % 3, "same": 1}, "metrics": {"loss": n * 7 % 61}}
        write_run(site.outputs, f"many/v{n:04}", changed=[], **fields)
    (site.outputs / "many/v0060/run.json").write_text("{")

    assert rows(site, "task=many") == ["1", *map(str, range(59, 10, -1))]
    assert rows(site, "task=many&skip=50") == [*map(str, range(10, 1, -1))]
    assert rows(site, "task=many&where=loss<4+lr==2&sort=-metrics.loss") == ["44", "35"]
    page = ask(site, "/?task=many").text
    assert re.findall(r'title="Sort by (\w+)"', page) == ["status", "loss", "lr", "started"]
    assert "v0060/run.json is damaged" in page
    assert "did you mean loss?" in ask(site, "/?task=many&where=los<4").text
    assert "runs on far; stop it there" in ask(site, "/stop?run=many/v0001", "").text


def test_quoted_text_in_a_filter_is_matched_as_it_was_typed(site):
    texts = ["a = b", "a=b", "x>1, y", "wide,", "wide", r"C:\data", "and"]
    for number, text in enumerate(texts, 1):
        write_run(site.outputs, f"quoted/v{number:04}", settings={"word": text, "n": number})
    for number, text in enumerate(texts, 1):
        where = quote(f'n > 0, and word == "{text}"')
        assert rows(site, f"task=quoted&where={where}") == [str(number)], text
    assert rows(site, "task=quoted&where=" + quote("--where 'n > 5' --where 'n<7'")) == ["6"]
    assert rows(site, "task=quoted&where=" + quote(r"word==C:\data")) == ["6"]


def test_a_name_that_is_a_metric_and_a_setting_is_explained_beside_the_box(site, capfd):
    write_run(site.outputs, "both/v0001", settings={"loss": 9}, metrics={"loss": 1})
    assert (
        runs_view(Root(site.outputs), ViewAddress.parse("/", "task=both&where=loss<2"))["count"]
        == 1
    )
    assert capfd.readouterr().err == ""
    assert ask(site, "/?task=both&where=loss<2&sort=loss").text.count("write settings.loss") == 1


def test_the_table_shows_nothing_that_a_link_leads_out_to(site, tmp_path):
    (secret := tmp_path / "numbers.jsonl").write_text('{"secret": 1}\n')
    outside = write_run(tmp_path, "other/v0001", settings={"secret": 1}, metrics={"secret": 1})
    killed = {"status": "interrupted", "ended": None, "curves": "metrics.jsonl"}
    (write_run(site.outputs, "leaky/v0001", **killed).path / "metrics.jsonl").symlink_to(secret)
    (site.outputs / "leaky/v0002").mkdir()
    (site.outputs / "leaky/v0002/run.json").symlink_to(outside.path / "run.json")
    assert rows(site, "task=leaky") == ["1"]
    for view in ("/?task=leaky", "/runs/leaky/v0001", "/compare?run=leaky/v0001"):
        assert "secret" not in crawl(site, view), view


def test_a_task_whose_name_is_not_utf8_opens_and_takes_a_note(site):
    run = write_run(site.outputs, "caf\udce9/v0001", logged=[{"loss": 2}, {"loss": 1}])
    assert 'href="/runs/caf%E9/v0001"' in ask(site, "/?task=caf%E9").text
    assert '"y":[2.0,1.0]' in crawl(site, "/runs/caf%E9/v0001")
    assert ask(site, "/note?run=caf%E9/v0001", "mine").status == 200
    assert note_of(run.path) == "mine"


def test_a_log_that_grows_while_it_is_downloaded_comes_as_it_was(site):
    log = write_run(site.outputs, "growing/v0001").path / "run.log"
    log.write_bytes(before := b"a line\n" * 5_000_001)  # more than the sockets hold
    with closing(http.client.HTTPConnection("127.0.0.1", site.port)) as connection:
        connection.request("GET", f"/file?run=growing/v0001&path=run.log&token={site.token}")
        response = connection.getresponse()
        with log.open("ab") as stream:
            stream.write(b"one more\n" * 20_000)
        assert response.read() == before
    log.unlink()


def test_odd_runs_open_in_every_view(site):
    nan, huge = float("nan"), 10**400
    odd = [
        {"metrics": {"loss": nan}},
        {"status": "queued", "host": "far", "ended": None},
        {"settings": {"lr": nan, "none": None}, "logged": [{"loss": nan}, {"loss": nan}]},
        {"settings": {"lr": huge}, "logged": [{"loss": huge}, {"loss": 1, "step": huge}]},
        {
            "logged": [{"loss": 1e308, "step": 5}, {"loss": -1e308, "step": 2}],
            "metrics": {"a": nan},
        },
        {"curves": "gone.jsonl", "sources": "gone", "environment": "gone", "ended": None},
    ]
    names = [write_run(site.outputs, f"odd/v000{n}", **each).name for n, each in enumerate(odd, 1)]
    assert len(rows(site, "task=odd&sort=lr")) == len(odd)
    for name in names:
        for tab in ("overview&x=time&smooth=0.9", "log", "files", "details"):
            crawl(site, f"/runs/{name}?tab={tab}")
    crawl(site, "/compare?bands=1&" + "&".join(f"run={name}" for name in names))
    assert ask(site, "/untag?run=odd/v0001", "a\0").status == 400


def test_a_run_names_what_it_came_from_and_what_came_from_it(site):
    write_run(site.outputs, "middle/v0001", reads=["pruned/v0001"])
    write_run(site.outputs, "later/v0001", reads=["middle/v0001"])
    write_pipeline(site.outputs, "whole/v0001", {"fit": ["middle/v0001"]})
    sources, derived = ask(site, "/parts/lineage?run=middle/v0001").text.split("What came from it")
    assert "there is no run pruned/v0001" in sources
    assert re.findall(r'href="/runs/([^"]+)"', derived) == ["later/v0001", "whole/v0001"]


def test_runs_are_compared_in_settings_libraries_and_code(site):
    for n in (1, 2):
        fields = {"settings": {"lr": n}, "versions": {"torch": f"2.{n}"}, "sources": "code"}
        (code := write_run(site.outputs, f"pair/v000{n}", **fields).path / "code").mkdir()
        (code / "fit.py").write_text(f"width = {n}\n")
    text = crawl(site, "/compare?run=pair/v0001&run=pair/v0002&run=pair/v0003")
    for words in ("torch (version)", ">2.2<", "-width = 1", "+width = 2", "no run pair/v0003"):
        assert words in text


def test_a_run_says_which_files_it_lacks_and_why(site):
    run = write_run(site.outputs, "lacking/v0001")
    record_dropped(run.path, ["files/last.ckpt"])
    assert "files/last.ckpt, on purpose" in crawl(site, "/runs/lacking/v0001?tab=files")
    Pulled("/team/runs", "lacking/v0007", str(site.outputs), has_files=False).write(run.path)
    for tab in ("overview", "files"):
        assert "get them with `runner pull /team/runs" in crawl(site, f"/runs/{run.name}?tab={tab}")


def test_a_huge_log_a_huge_folder_and_a_thousand_curves_come_a_screenful_at_a_time(site):
    logged = [{"step": step, **{f"layer{n}/norm": n for n in range(1000)}} for step in (0, 1)]
    run = write_run(site.outputs, "huge/v0001", logged=logged)
    with (run.path / "run.log").open("wb") as log:
        log.seek(10**9)
        log.write(b"\nthe last line\n")
    (run.path / "files").mkdir()
    for n in range(100_000):  # as links, which cost no inode
        os.link(run.path / ("run.json", "run.log")[n % 2], f"{run.path}/files/{n}.txt")

    log = ask(site, "/runs/huge/v0001?tab=log").text
    assert ("the last line" in log, "1 GB" in log, len(log) < 300_000) == (True, True, True)
    folder = ask(site, "/parts/files?run=huge/v0001&path=files&skip=99800").text
    assert re.findall(r'id="file-(\d+)', folder) == [*map(str, range(99_800, 100_000))]
    charts = "/parts/charts?run=huge/v0001"
    counts = [
        ask(site, charts + more).text.count("data-lines") for more in ("", "&all=1", "&find=R99")
    ]
    assert counts == [48, 1000, 11]
    shutil.rmtree(run.path)


def test_a_log_scale_says_that_it_leaves_out_what_is_not_positive(site):
    write_run(site.outputs, "scale/v0001", logged=[{"a": 1, "b": 1}, {"a": 0, "b": 0.1}])
    queries = ("name=a&log=1", "name=b&log=1", "name=a")
    notes = [json.loads(ask(site, f"/lines?run=scale/v0001&{q}").text)["note"] for q in queries]
    assert notes == ["A log scale leaves out values of zero or less.", "", ""]


def test_a_number_that_is_none_and_a_note_that_is_too_long_are_refused(site):
    write_run(site.outputs, "limits/v0001", logged=[{"loss": 1}, {"loss": float("nan")}])
    lines = "/lines?run=limits/v0001&name=loss"
    assert json.loads(ask(site, lines).text)["note"] == "NaN or infinite, and not drawn: 1."
    assert {ask(site, f"{lines}&{each}").status for each in ("from=x", "smooth=1")} == {400}
    assert ask(site, "/note?run=limits/v0001", "x" * 100_001).status == 413


@pytest.mark.parametrize("stored", ["format-1", "format-1-project/outputs"])
def test_every_view_of_released_runs_opens_and_writes_nothing(stored, tmp_path):
    outputs = shutil.copytree(ROOT / "tests/stored" / stored, tmp_path / "outputs", symlinks=True)
    names = [f"{each.parent.name}/{each.name}" for each in outputs.glob("*/v0*")]
    before = sorted(outputs.rglob("*"))
    with LivePage(outputs) as site:
        listed = crawl(site, "/") + crawl(site, "/sweeps")
        for name in names:
            assert f'href="/runs/{name}"' in listed
            for tab in ("overview&x=time", "log", "files", "details"):
                assert "can't be shown" not in crawl(site, f"/runs/{name}?tab={tab}")
        crawl(site, "/compare?bands=1&" + "&".join(f"run={name}" for name in names))
    assert sorted(outputs.rglob("*")) == before


def test_a_taken_port_is_an_error_if_asked_for_and_else_skipped(site, cli, monkeypatch):
    done = cli("ui", "--port", site.port)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"port {site.port}, since it is taken" in done.stderr
    monkeypatch.setattr(server, "FIRST_PORT", site.port)
    with server.listen(None) as listener:
        assert listener.getsockname()[1] > site.port
        assert listener.family == socket.AF_INET


def test_an_empty_root_is_explained_and_ctrl_c_ends_it(tmp_path):
    with LivePage(tmp_path / "outputs") as site:
        assert "No runs yet" in ask(site, "/").text
        site.process.send_signal(signal.SIGINT)
        assert site.process.wait(60) == 0
    assert not site.outputs.exists()


def test_no_other_command_imports_what_the_page_needs():
    code = """if True:
        import importlib, pkgutil, sys, runner.cli
        for each in pkgutil.iter_modules(runner.cli.__path__):
            each.name == "ui" or importlib.import_module(f"runner.cli.{each.name}")
        print(*{"starlette", "uvicorn", "plotly", "runner.ui"} & {*sys.modules})
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
