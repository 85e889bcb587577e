"""Uploads, streams and real embeddings, on FastAPI, LitServe and KServe's own server."""

import base64
import hashlib
import json

import numpy as np
import pytest

from tests.support.serving import real_servers
from tests.support.serving.bench_runs import log_of, rows
from tests.support.serving.verdicts import failures, having

ONCE = {"truth.skip": True, "concurrency": 1}


def md5(file):
    return hashlib.md5(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def fastapi(tmp_path_factory):
    server = real_servers.minilm(tmp_path_factory.mktemp("fastapi"))
    with server.running():
        yield server


def test_fastapi_gets_files_with_their_names_and_fields(run_task, fastapi, tmp_path):
    def answers(scheme, path, source, **parameters):
        url = fastapi.probe[0].replace("int8/v1/embeddings", path)
        settings = {"endpoints": f"{scheme}+{url}", "data.in": source, "parameters": parameters}
        record = run_task("serving_check", settings | ONCE)
        assert record.status == "succeeded", record.error
        return rows(record, "answers")

    images = real_servers.write_images(tmp_path / "images")
    files = sorted(images.iterdir())
    described = [[file.name, "image/png", md5(file)] for file in files]
    assert answers("form", "predict", images, top=3) == [{"file": d, "top": 3} for d in described]
    mirrored = [base64.b64decode(one["bytes"]) for one in answers("form", "mirror", images)]
    assert mirrored == [file.read_bytes() for file in files]
    line = {"pages": [{"file": str(file)} for file in files], "tags": ["é", "b"]}
    (feed := tmp_path / "feed.jsonl").write_text(json.dumps(line))
    assert answers("form", "several/", feed) == [{"files": described, "tags": ["é", "b"]}]
    (speech := tmp_path / "speech").mkdir()
    (speech / 'a "b"\n.wav').write_bytes(b"RIFF")
    heard = answers("openai", "v1/audio/transcriptions", speech, model="m")
    assert heard == [{"text": "m heard a %22b%22%0A.wav"}]


def test_the_int8_minilm_passes_by_cosine_against_its_float_twin(run_task, fastapi):
    record = run_task("serving_check", fastapi.client | {"cosine": 0.98, "strict": True})
    assert list(having("passed", record)) == ["truth", "batch 1", "batch 4", "concurrent"]
    assert 0.98 < record.metrics["min_cosine"] < 0.999
    assert "batch 1" in failures(run_task("serving_check", fastapi.client))


def test_litserve_takes_an_upload(run_task, tmp_path):
    server, images = real_servers.litserve(tmp_path / "lit", "upload"), tmp_path / "images"
    files = sorted(real_servers.write_images(images).iterdir())
    record = run_task("serving_check", server.hosted | {"data.in": images, "truth.skip": True})
    assert failures(record) == {}
    assert rows(record, "answers") == [{"name": file.name, "md5": md5(file)} for file in files]


def test_litserves_lines_are_compared_and_timed(run_task, tmp_path):
    server = real_servers.litserve(tmp_path / "lit", "lines")
    (truth := tmp_path / "truth.jsonl").write_text(
        json.dumps({"result": [{"word": w} for w in "abcd"]})
    )
    load = {"data.samples": [{"text": "a b c d"}], "truth.file": truth, "requests": 3, "warmup": 0}
    record = run_task("serving_bench", server.hosted | load)
    assert record.status == "succeeded", record.error
    assert 200 < record.metrics["ttft_ms_p50"] < 600 < 800 < record.metrics["latency_ms_p50"]


def test_litserves_zeros_in_usage_are_no_count(run_task, tmp_path):
    server = real_servers.litserve(tmp_path / "lit", "chat")
    load = {"data.prompt_words": 3, "parameters": {"model": "m"}, "requests": 3, "warmup": 0}
    record = run_task("serving_bench", server.hosted | load)
    assert record.status == "succeeded", record.error
    assert ("ttft_ms_p50" in record.metrics, "output_tokens" in record.metrics) == (True, False)
    assert "only zeros" in log_of(record)


def test_kserves_own_server_gets_fp16(run_task, tmp_path):
    np.savez(feed := tmp_path / "feed.npz", x=np.array([[0.5, 2], [-3, 4]], "float16"))
    record = run_task(
        "serving_check", real_servers.kserve(tmp_path / "k").hosted | ONCE | {"data.in": feed}
    )
    assert failures(record) == {}
    assert rows(record, "answers") == [{"y": [2, 5]}, {"y": [-5, 9]}]
