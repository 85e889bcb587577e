"""Paddle's C++ general model service, over brpc, gRPC and HTTP."""

from collections.abc import Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols.paddle import (
    JsonTensor,
    array_of,
    fields_of,
)
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.replies import load_json, named_apart
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme
from runner_tasks.serving.tensors import stack_all

METHOD = "/baidu.paddle_serving.predictor.general_model.GeneralModelService/inference"
MESSAGES = load_messages("general")
_TEXT = (20, "data")
_RAW = ("uint8", "int8", "float16")


class _JsonOutput(msgspec.Struct):
    tensor: list[JsonTensor] = []


class _JsonResponse(msgspec.Struct):
    outputs: list[_JsonOutput] = []
    err_no: int = 0
    err_msg: str = ""


_JSON = msgspec.json.Decoder(_JsonResponse)


def _fields(model: Model, batch: Sequence[Sample]) -> dict[str, Any]:
    tensors = [
        fields_of(tensor, _TEXT, _RAW)
        | {"name": tensor.variable.name, "alias_name": tensor.variable.alias}
        for tensor in stack_all(model.inputs, batch)
    ]
    return {"fetch_var_names": model.fetch, "tensor": tensors}


def encode_protobuf(model: Model, batch: Sequence[Sample]) -> Request:
    return Request(METHOD, MESSAGES["Request"](**_fields(model, batch)).SerializeToString())


def encode_json(model: Model, batch: Sequence[Sample]) -> Request:
    route = f"/{model.path or 'GeneralModelService/inference'}"
    return Request(route, msgspec.json.encode(_fields(model, batch) | {"log_id": 0}))


def decode_protobuf(body: bytes) -> Outputs:
    return _outputs(MESSAGES["Response"].FromString(body))


def decode_json(body: bytes) -> Outputs:
    return _outputs(load_json(_JSON, body))


def _outputs(reply: Any) -> Outputs:
    if reply.err_no:
        raise Fault("server", f"err_no {reply.err_no}: {reply.err_msg}")
    outputs = []
    for output in reply.outputs:
        for tensor in output.tensor:
            name = tensor.alias_name or tensor.name
            outputs.append((name, array_of(tensor, tensor.data, tensor.tensor_content)))
            if tensor.lod:
                outputs.append((f"{name}.lod", tensor.lod[:]))
    return named_apart(outputs)


SCHEMES = (
    Scheme("general+brpc", "brpc", encode_protobuf, decode_protobuf),
    Scheme("general+grpc", "grpc", encode_protobuf, decode_protobuf),
    Scheme("general+http", "http", encode_json, decode_json),
)
