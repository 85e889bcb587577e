"""A streaming OpenAI server in this process, which says what a test's script yields."""

import json
from contextlib import contextmanager, suppress
from uuid import uuid4

from tests.support.serving.calls import http_bodies, listening

DONE = b"data: [DONE]\n\n"
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(**fields):
    return b"data: %s\n\n" % json.dumps(fields).encode()


def delta(content=None, finish=None, **more):
    return event(choices=[{"delta": {"content": content, **more}, "finish_reason": finish}])


def usage(output, given=7, cached=0, reasoning=None):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    details["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return event(choices=[], usage={"prompt_tokens": given, "completion_tokens": output, **details})


def says(*words):
    return [
        delta(role="assistant"),
        *map(delta, words),
        delta(finish="stop"),
        usage(len(words)),
        DONE,
    ]


def calls(name, *arguments, finish="tool_calls"):
    """A tool call, whose arguments come in these pieces. Its id is new each time."""
    first = {"index": 0, "id": uuid4().hex, "function": {"name": name, "arguments": ""}}
    pieces = [first, *({"index": 0, "function": {"arguments": one}} for one in arguments)]
    events = [delta(tool_calls=[piece]) for piece in pieces]
    return [delta(role="assistant"), *events, delta(finish=finish), usage(len(pieces)), DONE]


def prompt_of(request):
    return request["messages"][-1]["content"]


@contextmanager
def chatting(script, address="openai+http://127.0.0.1:{}/v1/chat/completions"):
    """Yields the endpoint and the requests. Each piece of `script(request)` is a chunk."""
    requests = []

    def converse(connection, file):
        with suppress(OSError):
            for body in http_bodies(connection, file):
                requests.append(request := json.loads(body or "null"))
                connection.sendall(_HEAD)
                for piece in script(request):
                    connection.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
                connection.sendall(b"0\r\n\r\n")

    with listening(converse) as port:
        yield address.format(port), requests


def answering(reply):
    """The same for a JSON service. `reply(request)` is a value, or the bytes of the body."""

    def script(request):
        body = reply(request)
        yield body if isinstance(body, bytes) else json.dumps(body).encode()

    return chatting(script, "json+http://127.0.0.1:{}/predict")
