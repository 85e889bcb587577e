"""What Paddle Serving's own clients and messages make of a job. Runs in Paddle's Python."""

import json
import sys
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToJson, ParseDict
from paddle_serving_client.httpclient import HttpClient
from paddle_serving_client.pipeline import PipelineClient
from paddle_serving_client.proto.general_model_service_pb2 import Response

job = json.load(sys.stdin)


def arrays(feed):
    return {name: value if ".lod" in name else np.array(*value) for name, value in feed.items()}


def http_client(conf):
    client = HttpClient()
    client.load_client_config(conf)
    return client


def live(port, grpc):
    client = http_client(job["live_conf"])
    client.set_http_proto(False)
    client.set_use_grpc_client(grpc)
    client.connect(f"127.0.0.1:{port}")
    return client.predict({"x": np.array(job["live_rows"], "float32")}, ["y"], batch=True)


client, feed = http_client(job["conf"]), arrays(job["general"])
pipeline_feed = {"clientip": "127.0.0.1", **arrays(job["pipeline"])}
pipeline_request = PipelineClient()._pack_request_package(pipeline_feed, True, False, False)
reply = ParseDict(job["reply"], Response())
answer = {
    "protobuf": client.process_proto_data(feed, ["y"], True, 0).SerializeToString().hex(),
    "json": json.loads(client.process_json_data(feed, ["y"], True, 0)),
    "pipeline": pipeline_request.SerializeToString().hex(),
    "protobuf_reply": reply.SerializeToString().hex(),
    "json_reply": MessageToJson(reply, preserving_proto_field_name=True),
    "over_http": live(job["http_port"], False)["outputs"][0]["tensor"][0]["float_data"],
    "over_grpc": live(job["grpc_port"], True).outputs[0].tensor[0].float_data[:],
}
Path("answer.json").write_text(json.dumps(answer))
