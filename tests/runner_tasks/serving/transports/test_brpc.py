import gzip
import random
import struct
import zlib

import pytest

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.transports.brpc import BrpcReader
from tests.support.serving.calls import cut

# Protobuf by hand: field 4 is the correlation id, 3 the compression, 2 the response.
OURS, ANOTHERS, SNAPPY = b"\x20\x01", b"\x20\x02", b"\x18\x01"
ERROR = b"\x12\x09\x08\xea\x07\x12\x04busy"


def frame(meta, payload=b"", magic=b"PRPC"):
    return magic + struct.pack(">II", len(meta) + len(payload), len(meta)) + meta + payload


def test_replies_are_found_however_the_bytes_are_cut():
    generator, reader = random.Random(0), BrpcReader()
    for size in range(200):
        payload = generator.randbytes(size)
        *early, last = map(reader.feed, cut(frame(OURS, payload), generator))
        assert (early, last) == ([None] * len(early), payload)


@pytest.mark.parametrize(("code", "compress"), [(2, gzip.compress), (3, zlib.compress)])
def test_a_compressed_reply_is_inflated(code, compress):
    assert BrpcReader().feed(frame(bytes([0x18, code]) + OURS, compress(b"reply"))) == b"reply"


def test_an_attachment_is_not_part_of_the_reply():
    assert BrpcReader().feed(frame(OURS + b"\x28\x03", b"replyxyz")) == b"reply"


def test_an_error_brings_the_servers_words_and_keeps_the_connection():
    reader = BrpcReader()
    with pytest.raises(Fault, match="brpc error 1002: busy"):
        reader.feed(frame(ERROR + OURS))
    assert reader.reusable
    assert reader.feed(frame(OURS, b"next")) == b"next"


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n", "malformed"),
        (frame(ANOTHERS), "malformed"),
        (frame(SNAPPY + OURS), "malformed"),
        (frame(b"\xff"), "malformed"),
        (frame(OURS) * 2, "malformed"),
        (b"PRPC" + struct.pack(">II", 2**31, 2), "too_large"),
    ],
)
def test_a_reply_that_cant_be_trusted_ends_the_connection(data, kind):
    reader = BrpcReader()
    with pytest.raises(Fault) as raised:
        reader.feed(data)
    assert (raised.value.kind, reader.reusable) == (kind, False)
