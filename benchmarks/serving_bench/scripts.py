"""The clients that people write by hand. Each prints its good replies a second."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
import requests

from runner_tasks.serving.protocols import general

ROW = [0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, -0.0584, 0.6283, 0.4919]
ROW += [0.1856, 0.0795, -0.0332]
TEXT = ", ".join(map(str, ROW))


def with_requests(url: str) -> Callable[[], bool]:
    body, direct = {"key": ["x"], "value": [TEXT]}, {"no_proxy": "*"}
    return lambda: not requests.post(url, json=body, proxies=direct, timeout=10).json()["err_no"]


def with_grpcio(address: str) -> Callable[[], bool]:
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    parse = general.MESSAGES["Response"].FromString
    infer = channel.unary_unary(general.METHOD, response_deserializer=parse)
    tensor = {"name": "x", "alias_name": "x", "elem_type": 1, "shape": [1, 13], "float_data": ROW}
    body = general.MESSAGES["Request"](tensor=[tensor]).SerializeToString()
    return lambda: not infer(body).err_no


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
    client = {"requests": with_requests, "grpcio": with_grpcio}[library](address)
    print(rate(client, int(threads), float(seconds)))
