"""The message classes of the `.proto` files here, which `make protos` compiles into `all.binpb`.

Unlike generated Python modules, that descriptor set works with any version of protobuf.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def load_messages(package: str) -> dict[str, Any]:
    """Returns the classes of `PACKAGE.proto` by their names."""
    compiled = files(__name__).joinpath("all.binpb").read_bytes()
    protos = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    # A pool of its own can't clash with an official client's classes in the same process.
    pool = descriptor_pool.DescriptorPool()
    classes = message_factory.GetMessages([one for one in protos if one.package == package], pool)
    return {name.removeprefix(f"{package}."): message for name, message in classes.items()}
