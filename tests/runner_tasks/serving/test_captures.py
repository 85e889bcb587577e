"""`captures.json` holds bytes from Paddle Serving 0.9.0's servers and official client."""

import json
import struct
from pathlib import Path

import pytest

from runner_tasks.serving import Fault, Model
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.protocols import feed, general, pipeline
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import Variable
from runner_tasks.serving.tensors import infer_inputs
from runner_tasks.serving.transports.brpc import Brpc, BrpcReader

CAPTURES = json.loads(Path(__file__).with_name("captures.json").read_text())
PIPELINE, GENERAL = CAPTURES["pipeline_grpc"], CAPTURES["general"]
WORDS = Model("", {"words": Variable("words", "words", "int64", (1,), True)}, ("prediction",))
SEQUENCES = [{"words": [8, 233, 52]}, {"words": [601, 7]}]
Meta = load_messages("brpc")["Meta"]


def pipeline_reply(name, rows):
    body = json.dumps(CAPTURES["pipeline_http_replies_from_real_server"][name]["body"]).encode()
    return read_reply(pipeline.decode_http, body, rows, Model())


def feed_body(name):
    return json.dumps(CAPTURES["feed_http_replies_from_real_server"][name]["body"]).encode()


def unframed(frame):
    magic, size, meta_size = struct.unpack_from(">4sII", frame)
    assert (magic, size) == (b"PRPC", len(frame) - 12)
    return Meta.FromString(frame[12 : 12 + meta_size]), frame[12 + meta_size :]


def test_a_pipeline_request_is_the_official_clients_byte_for_byte():
    batch = [PIPELINE["feed"]]
    request = pipeline.encode_grpc(Model(inputs=infer_inputs(batch)), batch)
    assert request.body.hex() == PIPELINE["request_hex_from_official_client"]


def test_the_pipelines_replies_are_read():
    body = bytes.fromhex(PIPELINE["reply_hex_from_real_server"])
    assert pipeline.decode_grpc(body) == pipeline_reply("one_row", 1) == {"price": [[18.901152]]}
    assert pipeline_reply("three_rows", 3) == {"price": [[18.901152]] * 3}


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("one_row", 4, "'price': 4 rows sent, 1 returned"),
        ("1001_rows", 1001, "left values out of an array"),
        ("1001_rows", 6, "left values out of an array"),
        ("wrong_service_name", 1, "err_no 3002: Failed to inference: Service name error."),
        ("not_json", 1, "no outputs"),
    ],
)
def test_the_pipelines_bad_replies_are_faults(name, rows, words):
    with pytest.raises(Fault, match=words):
        pipeline_reply(name, rows)


def test_a_general_request_is_the_official_clients():
    protobuf = general.encode_protobuf(WORDS, SEQUENCES)
    assert protobuf.body.hex() == GENERAL["protobuf_request_hex_from_official_client"]
    plain = general.encode_json(WORDS, SEQUENCES)
    assert json.loads(plain.body) == GENERAL["json_request_from_official_client"]


def test_a_brpc_frame_calls_what_the_official_clients_calls():
    brpc = Brpc(Endpoint.parse("general+brpc://127.0.0.1:9292"))
    meta, payload = unframed(brpc.frame(general.encode_protobuf(WORDS, SEQUENCES)))
    its, its_payload = unframed(bytes.fromhex(GENERAL["brpc_request_hex_from_official_client"]))
    assert (meta.request.service, meta.request.method) == (its.request.service, its.request.method)
    assert payload == its_payload


def test_a_brpc_reply_is_read_however_it_is_cut():
    frame = bytes.fromhex(GENERAL["brpc_reply_hex_accepted_by_official_client"])
    for cut in range(1, len(frame)):
        reader = BrpcReader(unframed(frame)[0].correlation_id)
        assert reader.feed(frame[:cut]) is None
        outputs = read_reply(general.decode_protobuf, reader.feed(frame[cut:]), 2, WORDS)
        assert {name: rows.tolist() for name, rows in outputs.items()} == GENERAL[
            "that_reply_means"
        ]


def test_a_feed_reply_is_read_and_a_string_result_is_the_servers_error():
    assert feed.decode(feed_body("two_rows")) == json.loads(feed_body("two_rows"))["result"]
    with pytest.raises(Fault, match="need at least one array to concatenate"):
        feed.decode(feed_body("error"))
