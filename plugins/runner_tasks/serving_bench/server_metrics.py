"""Reads a server's own queue length and cache use, from its Prometheus text, each second."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import isfinite
from time import monotonic

from runner import Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.registry import scheme_of
from runner_tasks.serving.scheme import Model, Request
from runner_tasks.serving.service import Service, Target

Reading = tuple[float, dict[str, float]]
"""When it was read, and the figures."""

_ENDINGS = {  # of the names that vLLM, SGLang, llama.cpp, TGI and Triton give them
    "queued": (
        *("requests_waiting", "requests_deferred", "queue_reqs"),
        *("queue_size", "queue_length", "pending_request_count"),
    ),
    "running": ("requests_running", "requests_processing", "running_reqs", "batch_current_size"),
    "cache_use": ("cache_usage_perc", "cache_usage_ratio", ":token_usage", "sglang_token_usage"),
}
_SAMPLE = re.compile(
    r"""^[ \t]*([\w:]+)[ \t]*(?:\{(?:[^"}\n]|"(?:[^"\\\n]|\\.)*+")*+\}|[ \t])[ \t]*(\S+)""",
    re.MULTILINE,
)
_TIMEOUT_S = 5


def figures_in(text: str) -> dict[str, float]:
    """Returns the sum of each count over its labels, and the use of the fullest cache."""
    found: dict[str, dict[str, list[float]]] = {}
    for name, value in _SAMPLE.findall(text):
        for figure in (figure for figure, endings in _ENDINGS.items() if name.endswith(endings)):
            with suppress(ValueError):
                if isfinite(number := float(value)):
                    found.setdefault(figure, {}).setdefault(name, []).append(number)
    # A server may give one figure under an old and a new name.
    return {
        figure: max(map(max if figure == "cache_use" else sum, by_name.values()))
        for figure, by_name in found.items()
    }


@contextmanager
def reading_metrics(url: str | None, service: Service, run: Run) -> Iterator[list[Reading]]:
    """Yields a list that grows while the block runs. Whatever fails costs only a warning."""
    readings: list[Reading] = []
    if url is None:
        yield readings
        return
    endpoint = Endpoint.parse(f"json+{url}")
    # The headers may hold a key, which only the server that it is meant for may see.
    address = (endpoint.authority, endpoint.tls)
    same = (t for t in service.targets if (t.endpoint.authority, t.endpoint.tls) == address)
    target = Target(endpoint, scheme_of(endpoint), Model(), next((t.headers for t in same), {}))
    problems: list[str] = []
    with Client(_TIMEOUT_S) as client:
        client.start(_poll(client, target, readings, problems))
        yield readings
    if problems:
        tries = f"{len(problems)} of {len(problems) + len(readings)} readings"
        run.log.warning(f"server.metrics failed in {tries}: {problems[0]}")
    elif not readings:
        run.log.warning("server.metrics gave no reply while the load ran")


async def _poll(
    client: Client, target: Target, readings: list[Reading], problems: list[str]
) -> None:
    request = Request(f"/{target.endpoint.typed_path}", None)
    while True:
        asked = monotonic()
        try:
            text = (await client.call(target, request)).decode(errors="replace")
        except Fault as fault:
            problems.append(fault.message)
        else:
            if figures := figures_in(text):
                readings.append((monotonic(), figures))
            else:
                problems.append("it has no queue length or cache use under a name that is known")
        await asyncio.sleep(asked + 1 - monotonic())
