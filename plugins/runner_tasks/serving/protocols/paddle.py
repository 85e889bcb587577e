"""What Paddle's services share: the tensor message, and the conf that declares the tensors."""

from collections.abc import Sequence
from math import prod
from typing import Any

import msgspec
import numpy as np
from google.protobuf import text_format

from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.scheme import Signature, Variable
from runner_tasks.serving.tensors import Tensor, as_text, from_bfloat16

_NUMERIC = {  # elem_type: numpy's name for it, and the field that carries it
    0: ("int64", "int64_data"),
    1: ("float32", "float_data"),
    2: ("int32", "int_data"),
    3: ("float64", "float64_data"),
    4: ("int16", "int_data"),
    5: ("float16", "float_data"),
    6: ("uint16", "uint32_data"),  # bfloat16, as its bits
    7: ("uint8", "uint32_data"),
    8: ("int8", "int_data"),
    9: ("bool", "bool_data"),
}
_CODES = {dtype: (code, field) for code, (dtype, field) in _NUMERIC.items()}
_BFLOAT16 = 6
DTYPES = {code: dtype for code, (dtype, _) in _NUMERIC.items()} | {12: "str", 20: "str"}
_Conf = load_messages("client_conf")["Conf"]


class JsonTensor(msgspec.Struct):
    """A tensor in a JSON reply, with the same attributes as the protobuf messages."""

    name: str = ""
    alias_name: str = ""
    elem_type: int = 0
    shape: list[int] = []
    lod: list[int] = []
    # Protobuf's JSON writes 64-bit integers, NaN and Infinity as strings.
    int64_data: list[int | str] = []
    float_data: list[float | str] = []
    int_data: list[int] = []
    float64_data: list[float | str] = []
    uint32_data: list[int] = []
    bool_data: list[bool] = []
    str_data: list[str] = []
    data: list[str] = []
    byte_data: bytes = b""
    tensor_content: bytes = b""


def fields_of(tensor: Tensor, text: tuple[int, str], raw: Sequence[str] = ()) -> dict[str, Any]:
    """Returns the message's fields.

    `text` is this service's type code and field for strings, and `raw` the types it takes as bytes.
    """
    code, field = _CODES.get(tensor.variable.dtype, text)
    values = tensor.array.ravel().tolist()
    if tensor.variable.dtype == "str":
        values = list(map(as_text, values))
    elif tensor.variable.dtype not in _CODES:
        raise ValueError(f"Paddle has no {tensor.variable.dtype} tensors")
    elif tensor.variable.dtype in raw:
        field, values = "tensor_content", tensor.array.tobytes()
    fields = {
        field: values,
        "shape": list(tensor.array.shape),
        "elem_type": code,
        "name": tensor.variable.alias,
    }
    return fields | {"lod": list(tensor.lod)} if tensor.lod else fields


def array_of(message: Any, texts: Sequence[str], content: bytes = b"") -> Any:
    """Returns the values of a reply's tensor, in its shape."""
    code = message.elem_type
    if DTYPES.get(code) == "str":
        array = np.array(list(texts), dtype=object)
    elif code in _NUMERIC:
        dtype, field = _NUMERIC[code]
        array = (
            np.frombuffer(content, dtype)
            if content
            else np.array(getattr(message, field)[:], dtype)
        )
        if code == _BFLOAT16:
            array = from_bfloat16(array)
    else:
        raise ValueError(f"unsupported elem_type {code}")
    if message.lod and message.shape and prod(message.shape) != array.size:
        return array.reshape(-1, *message.shape[1:])  # Its first axis counts the samples.
    return array.reshape(message.shape[:] or -1)


def parse_conf(text: str) -> Signature:
    """Parses a `serving_client_conf.prototxt`. Raises ValueError, with the place of an error."""
    try:
        conf = text_format.Merge(text, _Conf())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from error
    if not conf.feed_var:
        raise ValueError("it has no feed_var")
    return Signature(
        tuple(_variable(entry, entry.feed_type) for entry in conf.feed_var),
        tuple(_variable(entry, entry.fetch_type) for entry in conf.fetch_var),
    )


def _variable(entry: Any, code: int) -> Variable:
    alias = entry.alias_name or entry.name
    if code not in DTYPES:
        raise ValueError(f"{alias!r} has the unsupported type {code}")
    return Variable(
        alias, entry.name or alias, DTYPES[code], tuple(entry.shape), entry.is_lod_tensor
    )
