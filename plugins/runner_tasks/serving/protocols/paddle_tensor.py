"""The tensor message that Paddle's pipeline and general services nearly share."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from runner_tasks.serving.tensors import Tensor

NUMERIC_FIELDS = (
    "1 int64_data int64*, 2 float_data float*, 3 int_data int32*, 4 float64_data double*,"
    "5 uint32_data uint32*, 6 bool_data bool*"
)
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


def fields_of(tensor: Tensor, text: tuple[int, str]) -> dict[str, Any]:
    """The message's fields; `text` is this service's type code and field for strings."""
    code, field = _CODES.get(tensor.variable.dtype, text)
    fields = {
        field: tensor.array.ravel().tolist(),
        "shape": list(tensor.array.shape),
        "elem_type": code,
        "name": tensor.variable.alias,
    }
    return fields | {"lod": list(tensor.lod)} if tensor.lod else fields


def array_of(message: Any, texts: Sequence[str], content: bytes = b"") -> Any:
    """The values of a reply's tensor, in its shape."""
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
            array = (array.astype(np.uint32) << 16).view(np.float32)
    else:
        raise ValueError(f"unsupported elem_type {code}")
    return array.reshape(message.shape[:] or -1)
