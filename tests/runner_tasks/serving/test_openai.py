import base64
import json
import random

import numpy as np
import pytest

from runner_tasks.serving import Fault, Model
from runner_tasks.serving.protocols import openai
from runner_tasks.serving.protocols.events import parse_events
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.transports.http import HttpReader
from tests.support.serving.calls import cut
from tests.support.serving.llm_server import DONE, delta, event, says, usage


def text_of(*pieces):
    return read_reply(openai.decode_text, b"".join(pieces), 1, Model())


def body_of(encode, *batch, **parameters):
    return json.loads(encode(Model("v1/x", parameters=parameters), batch).body)


def test_any_stream_gives_its_events_however_its_lines_end_and_its_packets_are_cut():
    generator = random.Random(0)
    for _ in range(500):
        newline = generator.choice([b"\n", b"\r\n", b"\r"])
        body, expected = generator.choice([b"", b"\xef\xbb\xbf"]), []
        for _ in range(generator.randrange(1, 5)):
            kind = generator.choice([b"", b"message"])
            data = [
                "".join(generator.choices("a :{é\u2028\x0c", k=generator.randrange(5))).encode()
                for _ in range(generator.randrange(1, 3))
            ]
            lines = generator.sample([b": ping", b"id: 3", b"retry: 9", b"datum: x"], 2)
            lines += [b"event: " + kind] * bool(kind)
            for line in data:
                spaced = line.startswith(b" ") or generator.random() < 0.5
                lines.append(b"data:" + b" " * spaced + line)
            body += newline.join(lines)
            expected.append((kind, b"\n".join(data), len(body)))
            body += newline * generator.randrange(2, 4)
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in cut(body, generator))
        wire = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n"
        *_, received = map(HttpReader().feed, cut(wire, generator))
        assert list(parse_events(received)) == expected


def test_a_role_is_no_token_and_the_count_is_the_servers():
    role, first, last = delta("", role="assistant"), delta("three tokens here"), delta("!")
    outputs = text_of(role, first, last, delta("", finish="stop"), usage(4, 9, 4), DONE)
    assert outputs == {
        "text": ["three tokens here!"],
        "tool_calls": [[]],
        "finish_reason": ["stop"],
    }
    ends = [len(role + first) - 2, len(role + first + last) - 2]
    assert outputs.usage == (9, 4, 4, ends[0], ends, 4)


def test_reasoning_is_timed_but_is_no_part_of_the_text():
    thought = delta(reasoning_content="hm")
    outputs = text_of(thought, delta("yes"), DONE)
    assert (outputs["text"], outputs.usage.first_end) == (["yes"], len(thought) - 2)


def test_a_stream_that_is_cut_before_its_usage_is_never_a_short_answer():
    body = b"".join(says("a", "b"))
    for end in range(body.rindex(b"}") + 1):
        with pytest.raises(Fault):
            text_of(body[:end])


@pytest.mark.parametrize(
    ("pieces", "kind", "words"),
    [
        ([delta("a"), event(error={"message": "no room"})], "server", "no room"),
        ([delta("a"), event(error="no room"), DONE], "server", "no room"),
        ([delta("a"), b"event: error\ndata: no room\n\n", DONE], "server", "no room"),
        ([delta("a"), b"error: no room\n\n", DONE], "server", "no room"),
        ([delta("a", finish="abort"), usage(1), DONE], "server", "abort"),
        ([delta("a")], "lost", "broke off"),
        ([delta(role="assistant"), DONE], "wrong_rows", "no text"),
        ([b"data: <b>\n\n"], "malformed", "not JSON"),
        ([b"<html>"], "malformed", "not JSON"),
        ([b"Bad Gateway"], "malformed", "neither JSON nor a stream"),
        ([b'{"object": "error", "message": "no room"}'], "server", "no room"),
    ],
)
def test_a_bad_stream_is_a_fault_of_its_kind(pieces, kind, words):
    with pytest.raises(Fault, match=words) as raised:
        text_of(*pieces)
    assert raised.value.kind == kind


def test_parameters_win_over_a_line_and_usage_is_asked_for():
    line = {"prompt": "hi", "max_tokens": 5, "stream_options": {"other": 1}}
    assert body_of(openai.encode_chat, line, max_tokens=9) == {
        "messages": [{"role": "user", "content": "hi"}],
        "max_tokens": 9,
        "stream": True,
        "stream_options": {"include_usage": True, "other": 1},
    }
    unstreamed = body_of(openai.encode_completion, {"prompt": "hi"}, stream=False)
    assert unstreamed == {"prompt": "hi", "stream": False}


def test_embeddings_go_in_batches_and_come_back_in_the_order_of_index():
    body = body_of(openai.encode_embeddings, {"input": "a"}, {"input": ["b"]}, model="m")
    assert body == {"input": ["a", "b"], "model": "m"}
    packed = base64.b64encode(np.array([3, 4], "<f4").tobytes()).decode()
    data = [{"index": 1, "embedding": packed}, {"index": 0, "embedding": [1, 2]}]
    rows = openai.decode_embeddings(json.dumps({"data": data}).encode())["embedding"]
    assert np.array_equal(rows, [[1, 2], [3, 4]])
    with pytest.raises(Fault, match=r"indexes \[1, 1\]"):
        openai.decode_embeddings(json.dumps({"data": [data[0]] * 2}).encode())
