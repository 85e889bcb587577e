"""The clients that people write by hand. Each prints its good replies a second."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
import requests
import uvloop

from runner_tasks.serving.protocols import general

ROW = [0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, -0.0584, 0.6283, 0.4919]
ROW += [0.1856, 0.0795, -0.0332]
TEXT = ", ".join(map(str, ROW))
_TENSOR = {"name": "x", "alias_name": "x", "elem_type": 1, "shape": [1, 13], "float_data": ROW}
_REQUEST = general.MESSAGES["Request"](tensor=[_TENSOR]).SerializeToString()
_DIRECT = [("grpc.enable_http_proxy", 0)]
_parse = general.MESSAGES["Response"].FromString


def with_requests(url: str) -> Callable[[], bool]:
    body, direct = {"key": ["x"], "value": [TEXT]}, {"no_proxy": "*"}
    return lambda: not requests.post(url, json=body, proxies=direct, timeout=10).json()["err_no"]


def with_grpcio(address: str) -> Callable[[], bool]:
    channel = grpc.insecure_channel(address, _DIRECT)
    infer = channel.unary_unary(general.METHOD, response_deserializer=_parse)
    return lambda: not infer(_REQUEST).err_no


async def aio_rate(address: str, in_flight: int, seconds: float) -> float:
    async def work() -> int:
        good = 0
        while time.monotonic() < start + seconds:
            good += not (await infer(_REQUEST)).err_no
        return good

    async with grpc.aio.insecure_channel(address, _DIRECT) as channel:
        infer = channel.unary_unary(general.METHOD, response_deserializer=_parse)
        await infer(_REQUEST)
        start = time.monotonic()
        counts = await asyncio.gather(*(work() for _ in range(in_flight)))
        return sum(counts) / (time.monotonic() - start)


def rate(call: Callable[[], bool], threads: int, seconds: float) -> float:
    def work(_: int) -> int:
        good = 0
        while time.monotonic() < start + seconds:
            good += call()
        return good

    call()
    start = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads))) / (time.monotonic() - start)


if __name__ == "__main__":
    library, address, threads, seconds = sys.argv[1:]
    if library == "grpc.aio":
        print(uvloop.run(aio_rate(address, int(threads), float(seconds))))
    else:
        client = {"requests": with_requests, "grpcio": with_grpcio}[library](address)
        print(rate(client, int(threads), float(seconds)))
