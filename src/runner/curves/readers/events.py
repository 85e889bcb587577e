"""TensorBoard's event files: checksummed records, of which only the scalars are kept."""

import math
import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google_crc32c import value as crc32c

from runner.curves.reader import CurveReader, Point

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_LARGEST_RECORD = 4 << 20
"""A larger one holds a graph or a video, and is passed over unread."""

_MESSAGES = {
    # The fields that are read, with their numbers in TensorFlow's .proto files. * marks a list.
    "Event": {"step": (2, "int64"), "summary": (5, "Summary")},
    "Summary": {"*value": (1, "Value")},
    "Value": {
        "tag": (1, "bytes"),
        "simple_value": (2, "float"),
        "tensor": (8, "Tensor"),
        "metadata": (9, "Metadata"),
    },
    "Metadata": {"plugin_data": (1, "PluginData")},
    "PluginData": {"plugin_name": (1, "bytes")},
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_content": (4, "bytes"),
        "*float_val": (5, "float"),
        "*double_val": (6, "double"),
        "*int_val": (7, "int32"),
        "*int64_val": (10, "int64"),
    },
}
_DTYPES = {
    1: ("<f", "float_val"),
    2: ("<d", "double_val"),
    3: ("<i", "int_val"),
    9: ("<q", "int64_val"),
}


class EventFile(CurveReader):
    names_by_folder = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.series = self.series.parent
        self._to_skip: float = 0
        self._scalar_tags: set[bytes] = set()
        """A writer may say only with a tag's first tensor that it is a scalar."""

    def feed(self, data: bytes) -> Iterator[Point]:
        parse = _event_class().FromString
        for record in self._records(data):
            try:
                event = parse(record)
            except DecodeError:
                self.problem = "a record is no event, and was skipped"
                continue
            for each in event.summary.value:
                value = each.simple_value if each.HasField("simple_value") else self._scalar(each)
                if value is not None:
                    yield each.tag.decode(errors="replace"), event.step, value

    def finish(self) -> tuple[()]:
        return ()

    def _records(self, data: bytes) -> Iterator[bytes]:
        skipped = int(min(self._to_skip, len(data)))
        data, start = self._rest + data[skipped:], 0
        self._to_skip -= skipped
        while (body := start + _HEADER.size) <= len(data):
            length, checksum = _HEADER.unpack_from(data, start)
            if checksum != _checksum_of_length(length):
                self.problem = "it is damaged or no event file, so the rest of it was skipped"
                self._to_skip, start = math.inf, len(data)
            elif length > _LARGEST_RECORD:
                start = body + length + _FOOTER.size
                self._to_skip = max(0, start - len(data))
            elif (end := body + length) + _FOOTER.size > len(data):
                break
            else:
                record, start = data[body:end], end + _FOOTER.size
                if _checksum(record) == _FOOTER.unpack_from(data, end)[0]:
                    yield record
                else:
                    self.problem = "a record has a wrong checksum, and was skipped"
        self._rest = data[start:]

    def _scalar(self, value: Any) -> int | float | None:
        """Returns the number in a tensor, as TensorFlow 2 and Keras write their scalars."""
        if value.metadata.plugin_data.plugin_name == b"scalars":
            self._scalar_tags.add(value.tag)
        if value.tag not in self._scalar_tags or (tensor := value.tensor).dtype not in _DTYPES:
            return None
        code, field = _DTYPES[tensor.dtype]
        is_packed = len(tensor.tensor_content) == struct.calcsize(code)
        found = struct.unpack(code, tensor.tensor_content) if is_packed else getattr(tensor, field)
        return found[0] if len(found) == 1 else None


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@lru_cache(maxsize=1024)
def _checksum_of_length(length: int) -> int:
    return _checksum(length.to_bytes(8, "little"))


@cache
def _event_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="event.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            added = message.field.add(name=field.lstrip("*"), number=number)
            added.label = added.LABEL_REPEATED if field[0] == "*" else added.LABEL_OPTIONAL
            if kind in _MESSAGES:
                added.type, added.type_name = added.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(added, f"TYPE_{kind.upper()}")
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
