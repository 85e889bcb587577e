"""A streaming OpenAI server in this process, which says what a test's script yields."""

import json
from contextlib import contextmanager, suppress

from tests.support.serving.calls import http_bodies, listening

DONE = b"data: [DONE]\n\n"
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(**fields):
    return b"data: %s\n\n" % json.dumps(fields).encode()


def delta(content=None, finish=None, **more):
    return event(choices=[{"delta": {"content": content, **more}, "finish_reason": finish}])


def usage(output, given=7, cached=0):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    return event(choices=[], usage={"prompt_tokens": given, "completion_tokens": output, **details})


def says(*words):
    return [
        delta(role="assistant"),
        *map(delta, words),
        delta(finish="stop"),
        usage(len(words)),
        DONE,
    ]


def prompt_of(request):
    return request["messages"][-1]["content"]


@contextmanager
def chatting(script):
    """Yields the endpoint and the requests. Each piece of `script(request)` is a chunk."""
    requests = []

    def converse(connection, file):
        with suppress(OSError):
            for body in http_bodies(connection, file):
                requests.append(request := json.loads(body))
                connection.sendall(_HEAD)
                for piece in script(request):
                    connection.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
                connection.sendall(b"0\r\n\r\n")

    with listening(converse) as port:
        yield f"openai+http://127.0.0.1:{port}/v1/chat/completions", requests
