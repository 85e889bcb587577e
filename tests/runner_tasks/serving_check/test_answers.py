"""A server that is already running, in every scheme, with every way of being wrong."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from runner_tasks.serving.transports import body, grpcio
from runner_tasks.serving.transports import http as http_transport
from tests.support.serving.mock_server import SCHEMES, ModelError, linear, serving
from tests.support.serving.verdicts import ROWS, checks_of, failures, having
from tests.support.watching import all_text

pytestmark = pytest.mark.slow

NO_TRUTH = {"truth.file": None, "truth.skip": True}
SECURABLE = ["pipeline+http", "general+grpc"]


@pytest.fixture
def ask(check):
    def ask(scheme, model, settings=None):
        with serving(scheme, model) as server:
            return check({"endpoints": server.endpoint, **(settings or {})})

    return ask


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def complains(x):
    raise ModelError("the tensor is on fire")


def nan_in_last_sample(x):
    return {"y": np.where(x == 9, np.nan, 2 * x + 1)}


@contextmanager
def every_scheme(model):
    with ExitStack() as stack:
        yield [stack.enter_context(serving(scheme, model)) for scheme in SCHEMES]


def test_every_sample_goes_at_every_batch_size_and_right_servers_pass(check):
    with every_scheme(linear) as servers:
        record = check({"endpoints": [server.endpoint for server in servers]})
    names = [f"{server.endpoint}, batch {size}" for server in servers for size in (1, 4)]
    assert list(having("passed", record)) == ["truth", *names]
    assert (record.status, record.metrics["max_abs_error"]) == ("succeeded", 0)
    for server in servers:
        sent = [batch.tolist() for batch in server.batches]
        assert sent == [*([row] for row in ROWS), ROWS[:4], [ROWS[4], *ROWS[:3]]]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (complains, "the tensor is on fire"),
        (lambda x: linear(x[:1]), "'y': 4 rows sent, 1 returned"),
        (nan_in_last_sample, "'y' of sample 5 is not finite: it holds nan"),
        (lambda x: {"z": x}, "output 'y' is missing; the reply has z"),
    ],
    ids=["error", "rows", "nan", "missing"],
)
def test_a_bad_reply_fails_in_every_scheme_and_says_which(check, model, words):
    with every_scheme(model) as servers:
        found = failures(check({"endpoints": [server.endpoint for server in servers]}))
    for server in servers:
        assert words in found[f"{server.endpoint}, batch 4"]


@pytest.mark.parametrize(
    ("model", "failed", "words"),
    [
        (lambda x: linear(x[::-1]), ["batch 4"], "'y' of sample 1 is -11.0 at index 0"),
        (lambda x: linear(x[:1].repeat(len(x), 0)), ["batch 4"], "'y' of sample 2"),
        (lambda x: linear(x[:, :1]), ["batch 1", "batch 4"], "shape (1,), but the truth (2,)"),
        (lambda x: linear(x[:, :0]), ["batch 1", "batch 4"], "shape (0,)"),
        (lambda x: linear(x + (x == 9) / 1000), ["batch 1", "batch 4"], "off by 0.002"),
        (lambda x: linear(x) | {"extra": x * np.inf}, ["batch 1", "batch 4"], "'extra' of"),
    ],
    ids=["reversed", "first repeated", "narrow", "empty", "last value", "extra output"],
)
def test_a_plausible_but_wrong_reply_fails(ask, model, failed, words):
    found = failures(ask("kserve+grpc", model))
    assert list(found) == failed
    assert words in found["batch 4"]


@pytest.mark.parametrize(("tolerance", "status"), [(0.25, "succeeded"), (0.24, "failed")])
def test_the_largest_error_is_reported_and_held_against_the_tolerance(ask, tolerance, status):
    record = ask("general+brpc", lambda x: linear(x + (x == 5) / 8), {"tolerance": tolerance})
    assert (record.status, record.metrics["max_abs_error"]) == (status, 0.25)


def test_an_output_without_truth_is_named_as_not_compared(ask):
    record = ask("feed+http", lambda x: linear(x) | {"extra": x})
    assert "extra finite, not compared" in having("passed", record)["batch 4"]


def test_fetch_names_the_outputs_that_count(ask):
    record = ask("feed+http", lambda x: linear(x) | {"extra": x * np.inf}, {"fetch": "y"})
    assert record.status == "succeeded"


def test_an_output_of_the_client_conf_is_required_though_the_truth_lacks_it(ask, tmp_path):
    (conf := tmp_path / "conf.prototxt").write_text(
        'feed_var { name: "x" feed_type: 1 } fetch_var { name: "y" } fetch_var { name: "score" }'
    )
    record = ask("general+grpc", linear, {"client_conf": conf})
    assert "'score' is missing" in failures(record)["batch 1"]


def test_skipping_the_truth_is_shown_and_still_demands_finite_rows(ask):
    record = ask("pipeline+http", lambda x: {"y": x}, NO_TRUTH)
    assert checks_of(record)["truth"][0] == "skipped"
    assert (record.status, "max_abs_error" in record.metrics) == ("succeeded", False)
    assert "not finite" in failures(ask("pipeline+http", nan_in_last_sample, NO_TRUTH))["batch 1"]


def test_nan_among_rows_of_text_is_not_finite(ask):
    record = ask(
        "pipeline+http", lambda x: {"y": ";".join(["1.5", *["nan"] * len(x[1:])])}, NO_TRUTH
    )
    assert "not finite" in failures(record)["batch 4"]


def test_the_official_client_is_skipped_where_it_doesnt_import(ask):
    record = ask("pipeline+grpc", linear, {"server.python": sys.executable})
    assert "No module named 'paddle_serving_client'" in having("skipped", record)["PipelineClient"]


def test_nothing_about_a_running_servers_process_passes(ask):
    record = ask("feed+http", linear, {"device": "gpu", "expect.log": "loaded"})
    skipped = ["ports free", "ready", "listeners", "gpu", "stop", "logs"]
    assert having("skipped", record) == dict.fromkeys(skipped, "the task didn't start this server")


def test_one_bad_endpoint_fails_the_run_and_the_others_are_reported(check):
    with serving("feed+http") as good, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"general+brpc://127.0.0.1:{closed.getsockname()[1]}"
        record = check({"endpoints": [down, good.endpoint], "batch_sizes": 2})
    assert "can't connect" in failures(record)[f"{down}, batch 2"]
    assert f"{good.endpoint}, batch 2" in having("passed", record)


@pytest.mark.parametrize("scheme", ["feed+http", "general+grpc", "general+brpc"])
def test_a_server_that_never_replies_fails(check, scheme):
    released = threading.Event()
    with serving(scheme, lambda x: released.wait(60) and linear(x)) as server:
        record = check({"endpoints": server.endpoint, "timeout": 0.1})
        released.set()
    assert failures(record) == dict.fromkeys(["batch 1", "batch 4"], "no reply within 0.1 s")


def test_five_megabytes_go_both_ways_over_grpc(check, files):
    values = 1_310_720
    files["data.in"].write_text(json.dumps({"x": [0.5] * values}))
    files["truth.file"].write_text(json.dumps({"y": [2] * values}))
    with serving("kserve+grpc") as server:
        record = check({"endpoints": server.endpoint, "batch_sizes": 1})
    assert (failures(record), server.batches[0].nbytes) == ({}, 5 * 2**20)


@pytest.mark.parametrize("scheme", ["feed+http", "kserve+grpc"])
@pytest.mark.parametrize("gzipped", [False, True])
def test_a_reply_past_the_limit_fails(check, monkeypatch, scheme, gzipped):
    monkeypatch.setattr(body, "MAX_REPLY_BYTES", 2**20)
    monkeypatch.setattr(http_transport, "MAX_REPLY_BYTES", 2**20)
    monkeypatch.setattr(grpcio, "MAX_REPLY_BYTES", 2**20)
    with serving(scheme, lambda x: {"y": np.ones((1, 2**19))}, gzipped=gzipped) as server:
        record = check({"endpoints": server.endpoint, "batch_sizes": 1})
    assert "exceeds the limit" in failures(record)["batch 1"]


def test_a_proxy_in_the_environment_is_not_used(check, monkeypatch):
    with every_scheme(linear) as servers, socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert failures(check({"endpoints": [server.endpoint for server in servers]})) == {}
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("scheme", SECURABLE)
def test_tls_needs_a_trusted_certificate(check, certificate, monkeypatch, scheme):
    with serving(scheme, tls=certificate) as server:
        assert list(failures(check({"endpoints": server.endpoint}))) == ["batch 1", "batch 4"]
        assert not server.batches
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert failures(check({"endpoints": server.endpoint})) == {}


@pytest.mark.parametrize("scheme", SECURABLE)
def test_headers_are_sent_and_never_stored_even_when_echoed(check, scheme):
    def echoes(x):
        raise ModelError("unknown token s3cr3t-token")

    with serving(scheme, echoes) as server:
        headers = {"Authorization": "Bearer s3cr3t-token"}
        record = check({"endpoints": server.endpoint, "headers": headers})
    assert server.headers[0]["authorization"] == "Bearer s3cr3t-token"
    assert "unknown token ***" in failures(record)["batch 1"]
    assert "s3cr3t" not in all_text(record.path)


def test_a_servers_words_stay_text_in_junit(ask):
    def shouts(x):
        raise ModelError("</failure><b>&\x00\x1b]]>")

    assert failures(ask("feed+http", shouts))["batch 1"] == "</failure><b>&\ufffd\ufffd]]>"


@pytest.mark.parametrize("name", ["mine+http", "json+http"])
def test_a_plugin_adds_a_scheme_even_under_a_name_of_ours(check, tmp_path, add_to_path, name):
    module = f"{name[:4]}_scheme"
    (info := tmp_path / "site" / "doubler-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: doubler\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[runner]\ndoubler = {module}\n")
    (info.parent / f"{module}.py").write_text(
        "import json\n"
        "from runner import hookimpl\n"
        "from runner_tasks.serving import Request, Scheme\n"
        "def encode(model, batch):\n"
        "    return Request('/model/prediction', json.dumps({'feed': batch}).encode())\n"
        "def decode(body):\n"
        "    return json.loads(body)['result']\n"
        "@hookimpl\n"
        "def runner_serving_schemes():\n"
        f"    return [Scheme({name!r}, 'http', encode, decode)]\n"
    )
    add_to_path(info.parent)
    with serving("feed+http") as server:
        record = check({"endpoints": f"{name}://127.0.0.1:{server.port}"})
    assert list(having("passed", record)) == ["truth", "batch 1", "batch 4"]
