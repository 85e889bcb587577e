"""Services that take JSON or images: FastAPI under uvicorn, and a Paddle pipeline."""

import hashlib
import json

import pytest

from tests.support.serving import real_servers
from tests.support.serving.bench_runs import errors_by_kind, rows
from tests.support.serving.verdicts import failures, having


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def fastapi(tmp_path_factory):
    server = real_servers.fastapi(tmp_path_factory.mktemp("fastapi"))
    with server.running():
        yield server.client["endpoints"]


def test_fastapi_gets_each_line_with_the_parameters(run_task, fastapi, tmp_path):
    truth = [
        {"y": [4, 10], "share": 1, "top": {"label": "c1"}},
        {"y": [7, 1], "share": 3.5, "top": {"label": "c0"}},
    ]
    settings = {
        "endpoints": fastapi,
        "data.in": write_lines(tmp_path / "feed.jsonl", [{"x": [1, 3]}, {"x": [2, 0], "id": 7}]),
        "truth.file": write_lines(tmp_path / "truth.jsonl", truth),
        "parameters": {"scale": 3},
    }
    record = run_task("serving_check", settings)
    assert list(having("passed", record)) == ["truth", "batch 1", "concurrent"]


def test_each_exception_in_fastapi_is_one_error(run_task, fastapi):
    samples = [{"x": [1, 2]}, {"x": [0]}, {"x": "text"}, {"x": [3]}]
    load = {"endpoints": fastapi, "data.samples": samples, "threads": 4, "requests": 200}
    assert errors_by_kind(run_task("serving_bench", load | {"warmup": 0})) == {"status": 100}


@pytest.mark.parametrize(
    ("scheme", "path", "key"), [("json", "base64", "md5"), ("bytes", "raw", "result")]
)
def test_images_go_as_base64_or_as_the_body(run_task, fastapi, tmp_path, scheme, path, key):
    folder = real_servers.write_images(tmp_path / "images")
    settings = {
        "endpoints": fastapi.replace("json", scheme).replace("predict", path),
        "data.in": folder,
        "headers": {"Authorization": "Bearer s3cr3t-key"},
    }
    record = run_task("serving_check", settings | {"truth.skip": True, "concurrency": 1})
    digests = [hashlib.md5(file.read_bytes()).hexdigest() for file in sorted(folder.iterdir())]
    assert rows(record, "answers") == [{key: digest} for digest in digests]
    assert not [file for file in record.path.iterdir() if "s3cr3t" in file.read_text()]


def test_a_paddle_pipeline_takes_an_image_under_each_key(run_task, tmp_path):
    server, truth = real_servers.image_pipeline(tmp_path / "pipeline"), []
    labels = ["red", "green", "blue", "red", "blue"]
    for label, colour in zip(labels, real_servers.COLOURS, strict=True):
        red, green, blue = (level / 255 for level in colour)
        found = [[[label, max(red, green, blue)], [[red, green], [green, blue]]]]
        truth.append({"label": label, "prob": max(red, green, blue), "result": found})
    settings = server.client | {"truth.file": write_lines(tmp_path / "truth.jsonl", truth)}
    keyed = settings | {"batch_keys": "{name}_{i}"}
    with server.running():
        record = run_task("serving_check", keyed | {"server.python": server.python})
        assert (record.status, record.metrics["passed"]) == ("succeeded", 8), record.error
        load = {"batch_size": 3, "threads": 2, "requests": 20, "warmup": 0}
        assert run_task("serving_bench", keyed | load).status == "succeeded"
        joined = run_task("serving_check", settings | {"concurrency": 1})
    assert ["batch_keys" in evidence for evidence in failures(joined).values()] == [True, True]
