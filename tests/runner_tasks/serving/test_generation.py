"""The three APIs for chat give the same outputs for the same reply."""

import json
import random

import pytest

from runner_tasks.serving import Fault, Model
from runner_tasks.serving.protocols import anthropic, openai, responses
from runner_tasks.serving.protocols.events import parse_events
from runner_tasks.serving.replies import read_reply
from tests.support.serving.llm_server import DONE, delta, event, usage

ANSWER = {
    "text": ["Let me see."],
    "tool_calls": [
        [{"name": "find", "arguments": {"q": "é", "n": 2}}, {"name": "now", "arguments": {}}]
    ],
    "finish_reason": ["tool_calls"],
}
ARGUMENTS = '{"n": 2, "q": "\\u00e9"}'
CALLS = [
    {"id": "1", "function": {"name": "find", "arguments": ARGUMENTS}},
    {"id": "2", "function": {"name": "now", "arguments": ""}},
]
COUNTS = {"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}
RESPONSE = {
    "status": "completed",
    "output": [
        {"type": "reasoning", "content": [{"text": "hm"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Let me see."}]},
        *({"type": "function_call", **call["function"]} for call in CALLS),
    ],
    "usage": {"input_tokens": 9, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}},
}
GIVEN = {"input_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 3}
BLOCKS = [
    {"type": "text", "text": "Let me see."},
    {"type": "tool_use", "id": "1", "name": "find", "input": {"n": 2, "q": "é"}},
    {"type": "tool_use", "id": "2", "name": "now", "input": {}},
]
WHOLE = {
    openai.decode_text: {
        "choices": [
            {
                "message": {"content": "Let me see.", "tool_calls": CALLS},
                "finish_reason": "tool_calls",
            }
        ],
        "usage": COUNTS,
    },
    responses.decode: RESPONSE,
    anthropic.decode: {
        "content": BLOCKS,
        "stop_reason": "tool_use",
        "usage": GIVEN | {"output_tokens": 5},
    },
}
STREAMS = {
    openai.decode_text: [
        delta("Let me"),
        delta(" see."),
        delta(tool_calls=[{"index": 0, "id": "1", "function": {"name": "find", "arguments": "{"}}]),
        delta(tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS[1:]}}]),
        delta(tool_calls=[CALLS[1] | {"index": 0}], finish="tool_calls"),
        event(choices=[], usage=COUNTS),
    ],
    responses.decode: [
        event(type="response.created", response={"status": "in_progress"}),
        event(type="response.reasoning_summary_text.delta", delta="hm"),
        *(event(type="response.output_text.delta", delta=text) for text in ("Let me", " see.")),
        *(event(type="response.function_call_arguments.delta", delta=text) for text in "{n}"),
        event(type="response.completed", response=RESPONSE),
    ],
    anthropic.decode: [
        event(type="message_start", message={"usage": GIVEN | {"output_tokens": 1}}),
        event(type="content_block_start", index=0, content_block={"type": "text", "text": ""}),
        event(type="ping"),
        *(event(index=0, delta={"type": "text_delta", "text": t}) for t in ("Let me", " see.")),
        event(index=1, content_block=BLOCKS[1] | {"input": {}}),
        event(index=1, delta={"type": "input_json_delta", "partial_json": ARGUMENTS}),
        event(index=2, content_block=BLOCKS[2]),
        event(type="message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 5}),
        event(type="message_stop"),
    ],
}
each_api = pytest.mark.parametrize("decode", STREAMS, ids=["chat", "responses", "messages"])


def read(decode, *pieces, fetch=()):
    return read_reply(decode, b"".join(pieces), 1, Model(fetch=fetch))


@each_api
def test_text_tool_calls_and_counts_are_the_same_streamed_or_not(decode):
    streamed, whole = (
        read(decode, *STREAMS[decode]),
        read(decode, json.dumps(WHOLE[decode]).encode()),
    )
    assert streamed == whole == ANSWER
    assert streamed.usage[:3] == whole.usage[:3] == (9, 5, 4)
    assert (len(streamed.usage.event_ends), whole.usage.first_end) == (5, None)
    name = read(decode, *STREAMS[decode], fetch=("tool_calls.*.name",))
    assert (name, name.usage) == ({"tool_calls.*.name": [["find", "now"]]}, streamed.usage)


@each_api
def test_a_stream_that_is_cut_or_carries_an_error_is_a_fault(decode):
    body = b"".join(STREAMS[decode])
    for end in range(body.rindex(b"}") + 1):
        with pytest.raises(Fault):
            read(decode, body[:end])
    with pytest.raises(Fault, match="no room") as raised:
        read(decode, *STREAMS[decode][:3], event(type="error", error={"message": "no room"}))
    assert raised.value.kind == "server"


def test_a_response_that_ran_out_or_failed_says_so():
    cut = RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    assert read(responses.decode, json.dumps(cut).encode())["finish_reason"] == ["length"]
    with pytest.raises(Fault, match="status is failed"):
        read(responses.decode, event(type="response.failed", response={"status": "failed"}))


@pytest.mark.parametrize(
    ("texts", "finish", "tokens", "reasoning", "events", "timed"),
    [
        (["a", "b", "c"], "length", 3, None, 3, 3),
        (["a", "b", "c"], "stop", 4, None, 3, 3),
        (["a", "b", "c"], "stop", 34, 30, 3, 3),
        (["a", "b", "c"], "stop", 3, 30, 3, 3),
        (["", "", "", "a", "b"], "length", 5, 3, 4, 4),
        (["a", "", "b", ""], "length", 4, None, 4, 4),
        (["", "", "", "a", "b"], "length", 2, None, 2, 2),
    ],
)
def test_tokens_outside_the_timed_events_are_left_out(
    texts, finish, tokens, reasoning, events, timed
):
    end = (delta(finish=finish), usage(tokens, reasoning=reasoning), DONE)
    found = read(openai.decode_text, *map(delta, texts), *end).usage
    assert (len(found.event_ends), found.timed_tokens, found.output_tokens) == (
        events,
        timed,
        tokens,
    )


def test_the_short_way_through_events_agrees_with_the_long_one():
    generator = random.Random(0)
    for _ in range(3000):
        parts = [b"data: a\n\n"] * 6 + [b"data: ", b"data:b", b"\n", b"\n\n", b"event: e\n", b"x"]
        body = b"".join(generator.choices(parts, k=generator.randrange(5)))
        long_way = [(kind, data, end - 2) for kind, data, end in parse_events(b":\n" + body)]
        assert list(parse_events(body)) == long_way


def test_one_line_of_chat_becomes_each_apis_request():
    picture = {"type": "image", "source": "data:image/png;base64,AAAA"}
    user = {"role": "user", "content": [picture]}
    line = {"messages": [{"role": "system", "content": "Be brief."}, user], "max_tokens": 5}
    model = Model("v1/x", parameters={"model": "m"})
    assert json.loads(responses.encode(model, [line]).body) == {
        "input": line["messages"],
        "max_output_tokens": 5,
        "stream": True,
        "model": "m",
    }
    request = anthropic.encode(model, [line])
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert json.loads(request.body) == {
        "system": "Be brief.",
        "messages": [user | {"content": [picture | {"source": source}]}],
        "max_tokens": 5,
        "stream": True,
        "model": "m",
    }
    assert (request.headers, len(line["messages"])) == ({"Anthropic-Version": "2023-06-01"}, 2)
