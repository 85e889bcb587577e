"""Our encoders and decoders against Paddle's HttpClient and PipelineClient, and tritonclient."""

import json
import subprocess
from pathlib import Path

import pytest

from runner_tasks.serving import Model, Review
from runner_tasks.serving.imdb import vocabulary
from runner_tasks.serving.protocols import general, kserve, pipeline
from runner_tasks.serving.protocols.paddle import parse_conf
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import Variable
from tests.support.serving.mock_server import serving
from tests.support.serving.real_servers import REVIEWS, SOURCES, VOCABULARY, python_of

CONF = """
feed_var { name: "image_0" alias_name: "image" feed_type: 1 shape: 2 shape: 2 }
feed_var { name: "words" alias_name: "words" is_lod_tensor: true feed_type: 0 shape: 1 }
feed_var { name: "age" alias_name: "age" feed_type: 2 shape: 1 }
feed_var { name: "text" alias_name: "text" feed_type: 20 shape: 1 }
fetch_var { name: "fc_0.tmp_1" alias_name: "y" fetch_type: 1 shape: 2 }
"""
BATCH = [
    {"image": [[0.5, 1], [2, 3]], "words": [2**40, 7], "age": [-3], "text": ["café"]},
    {"image": [4, 5, 6, 7.25], "words": [9], "age": 41, "text": ""},
]
STACKED = {
    "image": ([[[0.5, 1], [2, 3]], [[4, 5], [6, 7.25]]], "float32"),
    "words": ([[2**40], [7], [9]], "int64"),
    "words.lod": [0, 2, 3],
    "age": ([[-3], [41]], "int32"),
    "text": ([["café"], [""]], "object"),
}
REPLY = [
    {"alias_name": "y", "elem_type": 1, "shape": [2, 2], "float_data": [0.5, 1, 2, "Infinity"]},
    {"alias_name": "ids", "shape": [3], "lod": [0, 1, 3], "int64_data": [2**53 + 1, 5, 6]},
    {"alias_name": "text", "elem_type": 20, "shape": [2], "data": ["é", "b"]},
]
ROWS = {
    **{dtype: [[1, 0], [2, 100]] for dtype in ("int8", "int16", "int32", "int64", "uint8")},
    **{dtype: [[0.5, -1], [2, 1024]] for dtype in ("float16", "float32", "float64")},
    "bool": [[True, False], [False, True]],
}
LIVE_ROWS = [[0.5, 1], [2, 3]]


def consult(oracle, environment, job, folder):
    command = [python_of(environment), Path(__file__).with_name("oracles") / oracle]
    subprocess.run(command, input=json.dumps(job), text=True, cwd=folder, check=True, timeout=120)
    return json.loads((folder / "answer.json").read_text())


def encoded(encode, rows, **model):
    """Each input is named after its type."""
    inputs = {dtype: Variable(dtype, dtype, dtype) for dtype in rows}
    batch = [{dtype: values[index] for dtype, values in rows.items()} for index in (0, 1)]
    return encode(Model(inputs=inputs, **model), batch).body.hex()


@pytest.fixture(scope="module")
def paddle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    (folder / "conf").write_text(CONF)
    (folder / "live").write_text(
        'feed_var { name: "x" alias_name: "x" feed_type: 1 } fetch_var { alias_name: "y" }'
    )
    with serving("general+http") as http, serving("general+grpc") as grpc:
        job = {
            "conf": "conf",
            "general": STACKED,
            "reply": {"outputs": [{"tensor": REPLY}]},
            "pipeline": {dtype: (values, dtype) for dtype, values in ROWS.items()},
            "live_conf": "live",
            "live_rows": LIVE_ROWS,
            "http_port": http.port,
            "grpc_port": grpc.port,
        }
        return consult("paddle_clients.py", "paddle", job, folder)


def test_a_general_request_is_http_clients(paddle):
    model = Model("", {one.alias: one for one in parse_conf(CONF).inputs}, ("y",))
    assert general.encode_protobuf(model, BATCH).body.hex() == paddle["protobuf"]
    assert json.loads(general.encode_json(model, BATCH).body) == paddle["json"]


def test_a_general_reply_made_by_paddles_messages_is_read(paddle):
    bodies = {
        general.decode_protobuf: bytes.fromhex(paddle["protobuf_reply"]),
        general.decode_json: paddle["json_reply"].encode(),
    }
    for decode, body in bodies.items():
        outputs = read_reply(decode, body, 2, Model())
        assert outputs["y"].tolist() == [[0.5, 1], [2, float("inf")]]
        assert [row.tolist() for row in outputs["ids"]] == [[2**53 + 1], [5, 6]]
        assert outputs["text"].tolist() == ["é", "b"]


def test_http_client_is_answered_by_the_server_that_our_tests_use(paddle):
    assert paddle["over_http"] == paddle["over_grpc"] == [2, 3, 5, 7]


def test_a_pipelines_tensors_are_pipeline_clients(paddle):
    assert encoded(pipeline.encode_grpc, ROWS) == paddle["pipeline"]


def test_reviews_get_the_official_tokenisers_ids(tmp_path):
    lines = [*REVIEWS, "Good\u00a0film\x85the\u2028plot...|1", "  (BAD)?! <br/>|0"]
    (tmp_path / "vocab").write_text("\n".join([*VOCABULARY, "good", "", "?"]))
    (tmp_path / "reviews").write_text("\n".join(lines))
    command = [python_of("paddle"), SOURCES / "text" / "official_reader.py", "vocab", "reviews"]
    printed = subprocess.check_output(command, cwd=tmp_path, timeout=120)
    ids = vocabulary((tmp_path / "vocab").read_text().split("\n"))
    assert [Review(line, ids).ids for line in lines] == json.loads(printed.splitlines()[-1])


def test_kserve_grpc_messages_are_tritonclients(tmp_path):
    rows = ROWS | {"uint64": [[2**64 - 1], [0]], "str": [["é"], [""]]}
    typed = {dtype: rows[dtype] for dtype in ("int8", "uint64", "float64", "bool", "str")}
    job = {
        "typed": encoded(kserve.encode_grpc, typed, path="net/versions/3", fetch=("y",)),
        "raw": encoded(kserve.encode_grpc, rows),
        "arrays": {name: (values, name.replace("str", "O")) for name, values in rows.items()},
    }
    triton = consult("triton_client.py", "mlserver", job, tmp_path)
    assert triton["model"] == ["net", "3", ["y"]]
    assert triton["typed"] == {
        "int8": ["INT8", [2, 2], "int_contents", [1, 0, 2, 100]],
        "uint64": ["UINT64", [2, 1], "uint64_contents", [2**64 - 1, 0]],
        "float64": ["FP64", [2, 2], "fp64_contents", [0.5, -1, 2, 1024]],
        "bool": ["BOOL", [2, 2], "bool_contents", [True, False, False, True]],
        "str": ["BYTES", [2, 1], "bytes_contents", ["é", ""]],
    }
    assert triton["raw_is_the_same"]
    outputs = kserve.decode_grpc(bytes.fromhex(triton["reply"]))
    assert {name: array.tolist() for name, array in outputs.items()} == rows
