from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

from runner_tasks.serving import protos


def test_the_compiled_messages_are_those_of_the_proto_files(tmp_path):
    folder = Path(protos.__file__).parent
    sources = [path.name for path in folder.glob("*.proto")]
    assert protoc.main(["protoc", f"-I{folder}", f"-o{tmp_path}/all.binpb", *sources]) == 0
    fresh, kept = (
        {one.name: one for one in FileDescriptorSet.FromString(path.read_bytes()).file}
        for path in (tmp_path / "all.binpb", folder / "all.binpb")
    )
    assert kept == fresh, "run `make protos`"
