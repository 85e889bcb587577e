"""The Open Inference Protocol of Triton, KServe, MLServer and OpenVINO, over HTTP and gRPC."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.replies import load_json, named_apart
from runner_tasks.serving.scheme import (
    Exchange,
    Model,
    Outputs,
    Request,
    Sample,
    Scheme,
    Signature,
    Variable,
)
from runner_tasks.serving.tensors import (
    from_bfloat16,
    stack_all,
    takes_batches,
    text_or_base64,
    to_bfloat16,
    without_batch_axis,
)

SERVICE = "/inference.GRPCInferenceService"
MESSAGES = load_messages("kserve")
_TYPES = {  # datatype: our name for it, and the field of Contents that carries it
    "BOOL": ("bool", "bool"),
    **{f"INT{bits}": (f"int{bits}", f"int{max(bits, 32)}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": (f"uint{bits}", f"uint{max(bits, 32)}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": (f"float{bits}", f"float{max(bits, 32)}") for bits in (16, 32, 64)},
    "BF16": ("bfloat16", "float32"),
    "BYTES": ("str", "bytes"),
}
_DATATYPES = {dtype: datatype for datatype, (dtype, _) in _TYPES.items()}
_MODELS = "/v2/models/"
_LONGEST_JSON_HEADER = 2**16


class _JsonTensor(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] = []
    parameters: dict[str, Any] | None = None


class _JsonReply(msgspec.Struct):
    """An inference's reply, a model's metadata or config, or the server's metadata."""

    inputs: list[_JsonTensor] | None = None
    outputs: list[_JsonTensor] | None = None
    error: str | None = None
    platform: str | None = None
    parameters: dict[str, Any] | None = None
    max_batch_size: int | None = None
    name: str | None = None
    extensions: list[str] | None = None


_JSON = msgspec.json.Decoder(_JsonReply)


def encode_http(model: Model, batch: Sequence[Sample]) -> Request:
    inputs = _inputs(model, batch)
    # KServe's own server refuses FP16 in JSON, and reads raw bytes without listing the extension.
    raw_only = ("BF16",) if model.json_only else ("BF16", "FP16")
    binary = model.binary or any(head["datatype"] in raw_only for head, _ in inputs)
    contents = [_raw(head["datatype"], array) for head, array in inputs] if binary else []
    for index, (head, array) in enumerate(inputs):
        if binary:
            head.setdefault("parameters", {})["binary_data_size"] = len(contents[index])
        else:
            head["data"] = array.tolist()
            if head["datatype"] == "BYTES" and bytes in map(type, array):
                head.setdefault("parameters", {"content_type": "base64"})
    as_binary: dict[str, Any] = {"parameters": {"binary_data": True}} if binary else {}
    fields = {
        "inputs": [head for head, _ in inputs],
        "outputs": [{"name": name} | as_binary for name in model.fetch],
        "parameters": {**model.parameters, **({"binary_data_output": True} if binary else {})},
    }
    body = msgspec.json.encode({name: value for name, value in fields.items() if value})
    route = f"{_route(model)}/infer"
    if not binary:
        return Request(route, body)
    headers = {"Inference-Header-Content-Length": str(len(body))}
    return Request(route, b"".join([body, *contents]), "application/octet-stream", headers)


def encode_grpc(model: Model, batch: Sequence[Sample]) -> Request:
    name, version = _name_and_version(model)
    message = MESSAGES["Request"](
        model_name=name,
        model_version=version,
        parameters=_typed_parameters(model.parameters),
        outputs=[{"name": one} for one in model.fetch],
    )
    inputs = _inputs(model, batch)
    # Every server reads typed contents, but they can't hold 16-bit floats; raw is all or nothing.
    raw = model.binary or any(head["datatype"] in ("FP16", "BF16") for head, _ in inputs)
    for head, array in inputs:
        head["parameters"] = _typed_parameters(head.get("parameters", {}))
        dtype, field = _TYPES[head["datatype"]]
        if raw:
            message.raw_input_contents.append(_raw(head["datatype"], array))
        else:
            head["contents"] = {field: _as_bytes(array) if dtype == "str" else array.tolist()}
        message.inputs.add(**head)
    return Request(f"{SERVICE}/ModelInfer", message.SerializeToString())


def _route(model: Model) -> str:
    """Returns the model's HTTP path. One that has `/v2/models/`, as behind a gateway, is kept."""
    path = f"/{model.path}"
    return path.removesuffix("/infer") if _MODELS in path else f"{_MODELS}{model.path}"


def _name_and_version(model: Model) -> tuple[str, str]:
    name, _, version = _route(model).partition(_MODELS)[2].partition("/versions/")
    return name, version


def _inputs(model: Model, batch: Sequence[Sample]) -> list[tuple[dict[str, Any], NDArray[Any]]]:
    """Returns each input's heading and flat values. A lod's offsets are one more input."""
    inputs: list[tuple[dict[str, Any], NDArray[Any]]] = []
    for tensor in stack_all(model.inputs, batch):
        one, array = tensor.variable, tensor.array
        if one.dtype not in _DATATYPES:
            raise ValueError(f"the protocol has no {one.dtype} tensors")
        if not model.batch_axis and not tensor.lod:
            array = without_batch_axis(tensor)
        head = {"name": one.alias, "datatype": _DATATYPES[one.dtype], "shape": array.shape}
        typed = {"parameters": {"content_type": one.content_type}} if one.content_type else {}
        inputs.append((head | typed, array.ravel()))
        if tensor.lod:
            head = {"name": f"{one.alias}.lod", "datatype": "INT64", "shape": (len(tensor.lod),)}
            inputs.append((head, np.array(tensor.lod)))
    return inputs


def _typed_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in parameters.items():
        if type(value) not in (bool, int, float, str):
            raise ValueError(f"parameters.{name} must be a number, text, true or false")
    make = MESSAGES["Parameter"]
    return {k: make(**{f"{type(value).__name__}_param": value}) for k, value in parameters.items()}


def _as_bytes(texts: NDArray[Any]) -> list[bytes]:
    return [text.encode() if isinstance(text, str) else text for text in texts]


def _raw(datatype: str, array: NDArray[Any]) -> bytes:
    if datatype == "BYTES":
        return b"".join(len(text).to_bytes(4, "little") + text for text in _as_bytes(array))
    return (to_bfloat16(array) if datatype == "BF16" else array).tobytes()


def decode_http(body: bytes) -> Outputs:
    end = len(body)
    if b'"binary_data_size"' in (start := body[:_LONGEST_JSON_HEADER]):
        with suppress(ValueError):
            _, end = json.JSONDecoder().raw_decode(start.decode("latin-1"))
    reply = load_json(_JSON, body[:end])
    if reply.error:
        raise Fault("server", reply.error)
    outputs = []
    for tensor in reply.outputs or ():
        if tensor.parameters and (size := tensor.parameters.get("binary_data_size")) is not None:
            array, end = _raw_array(tensor, body[end : end + size]), end + size
        else:
            array = _json_array(tensor)
        outputs.append((tensor.name, array.reshape(tensor.shape or 1)))
    return named_apart(outputs)


def decode_grpc(body: bytes) -> Outputs:
    reply = MESSAGES["Response"].FromString(body)
    raw = reply.raw_output_contents
    outputs = []
    for index, tensor in enumerate(reply.outputs):
        dtype, field = _type_of(tensor)
        if raw:
            array = _raw_array(tensor, raw[index])
        elif dtype == "str":
            array = _texts(tensor.contents.bytes)
        else:
            array = np.array(getattr(tensor.contents, field)[:], field)
        outputs.append((tensor.name, array.reshape(tensor.shape[:] or 1)))
    return named_apart(outputs)


def _json_array(tensor: _JsonTensor) -> NDArray[Any]:
    if tensor.datatype == "BYTES":
        return np.array(tensor.data, object)
    array = np.array(tensor.data)
    # JSON has no NaN, so servers write null or "NaN". Any other text is no number, and raises.
    return array if array.dtype.kind in "biuf" else array.astype(float)


def _raw_array(tensor: Any, raw: bytes) -> NDArray[Any]:
    dtype, _ = _type_of(tensor)
    if dtype == "bfloat16":
        return from_bfloat16(np.frombuffer(raw, np.uint16))
    if dtype != "str":
        return np.frombuffer(raw, dtype)
    elements, end = [], 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise ValueError("a BYTES output is cut short")
        elements.append(raw[start:end])
    return _texts(elements)


def _texts(elements: Sequence[bytes]) -> NDArray[Any]:
    return np.array(list(map(text_or_base64, elements)), object)


def _type_of(tensor: Any) -> tuple[str, str]:
    if tensor.datatype not in _TYPES:
        raise ValueError(f"{tensor.name!r} has the unsupported datatype {tensor.datatype!r}")
    return _TYPES[tensor.datatype]


def metadata_http(model: Model, sample: Sample, exchange: Exchange) -> Signature:
    def get(route: str) -> _JsonReply:
        return load_json(_JSON, exchange(Request(route, None)))

    reply, route = get(_route(model)), _route(model)
    max_batch_size, server = None, _JsonReply()
    with suppress(Fault, ValueError):
        max_batch_size = get(f"{route}/config").max_batch_size
    if max_batch_size is None:
        with suppress(Fault, ValueError):
            server = get(f"{route.partition(_MODELS)[0]}/v2")
    declared = _signature(reply, sample, max_batch_size)
    binary = declared.binary or "binary_tensor_data" in (server.extensions or ())
    declared = replace(declared, binary=binary, json_only=server.name == "mlserver")
    return _with_content_type(declared, (reply.parameters or {}).get("content_type"))


def metadata_grpc(model: Model, sample: Sample, exchange: Exchange) -> Signature:
    name, version = _name_and_version(model)
    body = MESSAGES["MetadataRequest"](name=name, version=version).SerializeToString()
    reply = MESSAGES["Metadata"].FromString(exchange(Request(f"{SERVICE}/ModelMetadata", body)))
    max_batch_size = content_type = None
    with suppress(Fault, DecodeError):
        config = exchange(Request(f"{SERVICE}/ModelConfig", body))
        max_batch_size = MESSAGES["ConfigResponse"].FromString(config).config.max_batch_size
    with suppress(DecodeError):
        parameter = reply.parameters.get("content_type", b"")
        content_type = MESSAGES["Parameter"].FromString(parameter).str_param
    return _with_content_type(_signature(reply, sample, max_batch_size), content_type)


def _signature(reply: Any, sample: Sample, max_batch_size: int | None) -> Signature:
    """Returns what the metadata declares. Only Triton gives a `max_batch_size`."""
    inputs, outputs = (tuple(map(_variable, part or ())) for part in (reply.inputs, reply.outputs))
    if max_batch_size == 0:
        free = all(one.shape[:1] == (-1,) for one in outputs)
        batch_axis = free and takes_batches(inputs, sample)
    else:
        # MLServer names no platform, and takes batches whatever shapes its metadata declares.
        batch_axis = not reply.platform or all(one.shape[:1] in ((), (-1,)) for one in inputs)
    if batch_axis:
        inputs = tuple(replace(one, shape=one.shape[1:]) for one in inputs)
    return Signature(inputs, outputs, batch_axis, binary=max_batch_size is not None)


def _variable(tensor: Any) -> Variable:
    content_type = (tensor.parameters or {}).get("content_type") or ""
    if not isinstance(content_type, str):
        content_type = content_type.str_param
    dtype, shape = _type_of(tensor)[0], tuple(tensor.shape)
    return Variable(tensor.name, tensor.name, dtype, shape, content_type=content_type)


def _with_content_type(declared: Signature, content_type: str | None) -> Signature:
    return replace(declared, parameters={"content_type": content_type} if content_type else {})


SCHEMES = (
    Scheme("kserve+http", "http", encode_http, decode_http, metadata_http, needs_path=True),
    Scheme("kserve+grpc", "grpc", encode_grpc, decode_grpc, metadata_grpc, needs_path=True),
)
