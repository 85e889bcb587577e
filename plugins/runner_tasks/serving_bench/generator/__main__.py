"""A worker process. It ends when its parent closes the pipe, or dies."""

import asyncio
import gc
import os
import resource
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import uvloop

from runner_tasks.serving_bench.generator.lines import Meter
from runner_tasks.serving_bench.generator.orders import Start, Stop
from runner_tasks.serving_bench.generator.stage import Stage

_MOST_FILES = 65_536


class Worker:
    def __init__(self, pipe: "Connection[Any, Any]") -> None:
        self._pipe = pipe
        sys.path[:], self._place, self._timeout = pipe.recv()
        self._meters = [Meter(route) for route in iter(pipe.recv, None)]
        self._stages: asyncio.Queue[Stage] = asyncio.Queue()
        self._stage: Stage | None = None

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_crash)
        loop.add_reader(self._pipe, self._obey)
        gc.collect()
        gc.freeze()  # Or a full collection would stall every request in flight.
        self._pipe.send(None)
        while True:
            stage = await self._stages.get()
            await stage.run(self._pipe.send)

    def _obey(self) -> None:
        try:
            order: Start | Stop = self._pipe.recv()
        except (EOFError, ConnectionError):
            os._exit(0)
        if isinstance(order, Start):
            self._stage = Stage(order, self._meters, self._place, self._timeout)
            self._stages.put_nowait(self._stage)
        elif self._stage:
            self._stage.stop(order)


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A callback that raised has lost a request. No figures are better than wrong ones."""
    loop.default_exception_handler(context)
    os._exit(1)


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    with suppress(ValueError, OSError):  # Then the connections that fail say why.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


if __name__ == "__main__":
    _allow_many_sockets()
    with suppress(EOFError, ConnectionError):
        uvloop.run(Worker(Connection(int(sys.argv[1]))).serve())
