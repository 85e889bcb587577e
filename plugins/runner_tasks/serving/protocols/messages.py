"""Protobuf message classes made at import, which ties the package to no protoc version."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def define(**messages: str) -> dict[str, Any]:
    """Classes for proto3 messages written as `"1 name string, 2 shape int32*"` (`*` repeats)."""
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(",")):
            label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            kind = kind.removesuffix("*")
            if kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    # A pool of its own can't clash with an official client's classes in the same process.
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
