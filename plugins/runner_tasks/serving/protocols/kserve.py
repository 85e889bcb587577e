"""The Open Inference Protocol of Triton, KServe, MLServer and OpenVINO, over HTTP and gRPC."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.replies import load_json
from runner_tasks.serving.scheme import (
    Metadata,
    Model,
    Outputs,
    Request,
    Sample,
    Scheme,
    Signature,
    Variable,
)
from runner_tasks.serving.tensors import stack_all

SERVICE = "/inference.GRPCInferenceService"
MESSAGES = load_messages("kserve")
_TYPES = {  # datatype: numpy's name for it, and the field of Contents that carries it
    "BOOL": ("bool", "bool"),
    **{f"INT{bits}": (f"int{bits}", f"int{max(bits, 32)}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": (f"uint{bits}", f"uint{max(bits, 32)}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": (f"float{bits}", f"float{max(bits, 32)}") for bits in (16, 32, 64)},
    "BYTES": ("str", "bytes"),
}
_DATATYPES = {dtype: datatype for datatype, (dtype, _) in _TYPES.items()}


class _JsonTensor(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] = []


class _JsonReply(msgspec.Struct):
    """An inference's reply or a model's metadata."""

    inputs: list[_JsonTensor] | None = None
    outputs: list[_JsonTensor] | None = None
    error: str | None = None


_JSON = msgspec.json.Decoder(_JsonReply)


def _inputs(model: Model, batch: Sequence[Sample]) -> list[tuple[dict[str, Any], Any]]:
    """Each input's heading and array. The protocol has no lod, so offsets are one more input."""
    named = []
    for tensor in stack_all(model.inputs, batch):
        named.append((tensor.variable.alias, tensor.variable.dtype, tensor.array))
        if tensor.lod:
            named.append((f"{tensor.variable.alias}.lod", "int64", np.array(tensor.lod)))
    return [
        ({"name": name, "datatype": _DATATYPES[dtype], "shape": array.shape}, array.ravel())
        for name, dtype, array in named
    ]


def encode_http(model: Model, batch: Sequence[Sample]) -> Request:
    body = {"inputs": [head | {"data": array.tolist()} for head, array in _inputs(model, batch)]}
    if model.fetch:
        body["outputs"] = [{"name": name} for name in model.fetch]
    return Request(f"/v2/models/{model.path}/infer", msgspec.json.encode(body))


def encode_grpc(model: Model, batch: Sequence[Sample]) -> Request:
    name, _, version = model.path.partition("/versions/")
    message = MESSAGES["Request"](
        model_name=name, model_version=version, outputs=[{"name": one} for one in model.fetch]
    )
    inputs = _inputs(model, batch)
    # Every server reads typed contents, but they can't hold FP16, and raw is all or nothing.
    raw = any(head["datatype"] == "FP16" for head, _ in inputs)
    for head, array in inputs:
        dtype, field = _TYPES[head["datatype"]]
        values = [text.encode() for text in array] if dtype == "str" else array.tolist()
        message.inputs.add(**head, contents=None if raw else {field: values})
        if raw:
            message.raw_input_contents.append(
                _joined(values) if dtype == "str" else array.tobytes()
            )
    return Request(f"{SERVICE}/ModelInfer", message.SerializeToString())


def decode_http(body: bytes) -> Outputs:
    reply = load_json(_JSON, body)
    if reply.error:
        raise Fault("server", reply.error)
    return {one.name: _json_array(one).reshape(one.shape or 1) for one in reply.outputs or ()}


def _json_array(tensor: _JsonTensor) -> Any:
    if tensor.datatype == "BYTES":
        return np.array(tensor.data, object)
    array = np.array(tensor.data)
    # JSON has no NaN, so servers write null or "NaN". Any other text is no number, and raises.
    return array if array.dtype.kind in "biuf" else array.astype(float)


def decode_grpc(body: bytes) -> Outputs:
    reply = MESSAGES["Response"].FromString(body)
    raw = reply.raw_output_contents
    outputs = {}
    for index, tensor in enumerate(reply.outputs):
        dtype, field = _type_of(tensor)
        if dtype == "str":
            texts = _split(raw[index]) if raw else tensor.contents.bytes
            array = np.array([text.decode(errors="backslashreplace") for text in texts], object)
        elif raw:
            array = np.frombuffer(raw[index], dtype)
        else:
            array = np.array(getattr(tensor.contents, field)[:], dtype)
        outputs[tensor.name] = array.reshape(tensor.shape[:] or 1)
    return outputs


def _type_of(tensor: Any) -> tuple[str, str]:
    if tensor.datatype not in _TYPES:
        raise ValueError(f"{tensor.name!r} has the unsupported datatype {tensor.datatype!r}")
    return _TYPES[tensor.datatype]


def _joined(texts: list[bytes]) -> bytes:
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def _split(raw: bytes) -> list[bytes]:
    texts, end = [], 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise ValueError("a BYTES output is cut short")
        texts.append(raw[start:end])
    return texts


def _ask_http(model: Model) -> Request:
    return Request(f"/v2/models/{model.path}", None)


def _ask_grpc(model: Model) -> Request:
    name, _, version = model.path.partition("/versions/")
    message = MESSAGES["MetadataRequest"](name=name, version=version)
    return Request(f"{SERVICE}/ModelMetadata", message.SerializeToString())


def _signature_http(body: bytes) -> Signature:
    return _signature(load_json(_JSON, body))


def _signature_grpc(body: bytes) -> Signature:
    return _signature(MESSAGES["Metadata"].FromString(body))


def _signature(reply: Any) -> Signature:
    def variables(tensors: Any) -> tuple[Variable, ...]:
        return tuple(
            Variable(one.name, one.name, _type_of(one)[0], tuple(one.shape[1:]))
            for one in tensors or ()
        )

    return Signature(variables(reply.inputs), variables(reply.outputs))


_OVER_HTTP = Metadata(_ask_http, _signature_http)
_OVER_GRPC = Metadata(_ask_grpc, _signature_grpc)
SCHEMES = (
    Scheme("kserve+http", "http", encode_http, decode_http, _OVER_HTTP, needs_path=True),
    Scheme("kserve+grpc", "grpc", encode_grpc, decode_grpc, _OVER_GRPC, needs_path=True),
)
