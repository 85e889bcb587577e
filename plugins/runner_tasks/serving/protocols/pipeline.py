"""Paddle's pipeline service, over gRPC and through its HTTP gateway."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
from numpy.lib.format import read_array

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols.paddle import (
    JsonTensor,
    array_of,
    fields_of,
)
from runner_tasks.serving.protocols.printed import parse_value
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.replies import named_apart
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme
from runner_tasks.serving.tensors import as_text, stack

METHOD = "/baidu.paddle_serving.pipeline_serving.PipelineService/inference"
MESSAGES = load_messages("pipeline")
_TEXT = (12, "str_data")
_NPY = 13


class _JsonResponse(msgspec.Struct, gc=False):
    err_no: int = 0
    err_msg: str = ""
    key: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    tensors: tuple[JsonTensor, ...] = ()


_from_json = msgspec.json.Decoder(_JsonResponse).decode


def text_inputs(model: Model, batch: Sequence[Sample]) -> list[str]:
    """Returns the names of the inputs that travel as `key` and `value`."""
    return [n for n in model.inputs if all(isinstance(sample[n], str | bytes) for sample in batch)]


def texts_of(model: Model, batch: Sequence[Sample]) -> dict[str, str]:
    """Returns each key and its value: an input's rows joined or, with `batch_keys`, one row."""
    rows = {name: [as_text(sample[name]) for sample in batch] for name in text_inputs(model, batch)}
    if not model.batch_keys:
        return {name: model.batch_separator.join(texts) for name, texts in rows.items()}
    if len(rows) > 1 and "{name}" not in model.batch_keys:
        raise ValueError(f"batch_keys needs {{name}} to keep {' and '.join(rows)} apart")
    return {
        model.batch_keys.replace("{i}", str(index)).replace("{name}", name): text
        for name, texts in rows.items()
        for index, text in enumerate(texts)
    }


def _fields(model: Model, batch: Sequence[Sample]) -> dict[str, Any]:
    texts, sent = texts_of(model, batch), text_inputs(model, batch)
    tensors = [
        fields_of(stack(variable, batch), _TEXT)
        for name, variable in model.inputs.items()
        if name not in sent
    ]
    fields = {"key": list(texts), "value": list(texts.values()), "tensors": tensors}
    return {name: value for name, value in fields.items() if value}


def encode_http(model: Model, batch: Sequence[Sample]) -> Request:
    route = f"/{model.path.removesuffix('/prediction')}/prediction"
    return Request(route, msgspec.json.encode(_fields(model, batch)))


def encode_grpc(model: Model, batch: Sequence[Sample]) -> Request:
    message = MESSAGES["Request"](**_fields(model, batch), name=model.path, clientip="127.0.0.1")
    return Request(METHOD, message.SerializeToString())


def decode_http(body: bytes) -> Outputs:
    return _outputs(_from_json(body))


def decode_grpc(body: bytes) -> Outputs:
    return _outputs(MESSAGES["Response"].FromString(body))


def _outputs(reply: Any) -> Outputs:
    if reply.err_no:
        raise Fault("server", f"err_no {reply.err_no}: {reply.err_msg}")
    keys, values = reply.key, reply.value
    if len(keys) != len(values):
        raise ValueError(f"{len(keys)} keys for {len(values)} values")
    outputs: Outputs = {}
    for index, key in enumerate(keys):
        outputs[key] = parse_value(values[index])
    if len(outputs) == len(keys) and not reply.tensors:
        return outputs
    pairs: list[tuple[str, Any]] = list(zip(keys, map(parse_value, values), strict=True))
    for tensor in reply.tensors:
        if tensor.elem_type == _NPY:
            array = read_array(io.BytesIO(tensor.byte_data), allow_pickle=False)
        else:
            array = array_of(tensor, tensor.str_data)
        pairs.append((tensor.name, array))
        if tensor.lod:
            pairs.append((f"{tensor.name}.lod", tensor.lod[:]))
    return named_apart(pairs)


SCHEMES = (
    Scheme("pipeline+http", "http", encode_http, decode_http, needs_path=True),
    Scheme("pipeline+grpc", "grpc", encode_grpc, decode_grpc),
)
