"""Against nginx's fixed replies on one core, with each client on the other."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.serving_bench import scripts
from benchmarks.serving_bench.rounds import bench, compare
from benchmarks.serving_bench.servers import EMBEDDING, PRICE, Ports, fixed_replies, nginx_count
from benchmarks.timing import Timing, measure
from tests.support import RUNNER

SECONDS, IN_FLIGHT = 2, 16
_BODY = json.dumps({"key": ["x"], "value": [scripts.TEXT]}, separators=(",", ":"))
_WRK_SCRIPT = f"""
wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", '{_BODY}', "application/json"
done = function(summary, latency)
  print("figures", summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3)
end
"""


@dataclass(frozen=True)
class Clients:
    """Each runs on the one core that the servers are not on."""

    folder: Path
    ports: Ports
    core: int
    rounds: int
    baseline: str | None

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.ports.http}/{name}/prediction"

    def run(self, *command: object) -> Timing:
        return measure(["taskset", "-c", str(self.core), *map(str, command)], timeout=120)

    def runner(
        self, endpoint: str, feed: str, *keys: str, runner: str = RUNNER
    ) -> tuple[dict[str, float], Timing]:
        """Returns the metrics, once nginx's own count has confirmed them."""
        load = [f"threads={IN_FLIGHT}", f"duration={SECONDS}", "warmup=0.2", *keys]
        given = [f"endpoints={endpoint}", f"data.in={self.folder / feed}.jsonl", *load]
        before = nginx_count(self.ports.http)
        pinned = ("taskset", "-c", str(self.core), runner)
        metrics, timing = bench(self.folder, *given, before=pinned)
        counted = nginx_count(self.ports.http) - before - 1
        if "brpc" not in endpoint and counted != metrics["total_requests"]:
            raise SystemExit(f"nginx counted {counted}, but we {metrics['total_requests']}")
        return metrics, timing

    def rate(
        self, endpoint: str, feed: str, *keys: str, runner: str = RUNNER
    ) -> Callable[[], float]:
        return lambda: self.runner(endpoint, feed, *keys, runner=runner)[0]["requests_per_s"]

    def wrk(self, name: str) -> tuple[float, float]:
        """Returns the rate, and the median in milliseconds."""
        options = ["-t1", f"-c{IN_FLIGHT}", f"-d{SECONDS}", "-s", self.folder / "post.lua"]
        rate, latency = self.run("wrk", *options, self.url(name)).stdout.split()[-2:]
        return float(rate), float(latency)

    def hey(self) -> float:
        options = ["-c", IN_FLIGHT, "-z", f"{SECONDS}s", "-m", "POST", "-T", "application/json"]
        report = self.run("hey", *options, "-d", _BODY, self.url("fast")).stdout
        return float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])

    def script(self, library: str, address: str) -> Callable[[], float]:
        command = (sys.executable, "-m", scripts.__name__, library, address, IN_FLIGHT, SECONDS)
        return lambda: float(self.run(*command).stdout)


@contextmanager
def clients_in(folder: Path, rounds: int, baseline: str | None) -> Iterator[Clients]:
    cores = sorted(os.sched_getaffinity(0))
    (folder / "post.lua").write_text(_WRK_SCRIPT)
    lines = {"feed": {"x": scripts.TEXT}, "tensors": {"x": scripts.ROW}}
    lines["body"] = json.loads(_BODY)
    # As from another version of the model, the truth differs in its last digits.
    lines |= {"price": {"price": [PRICE + 1e-6]}, "vector": {"y": [x + 1e-6 for x in EMBEDDING]}}
    for name, line in lines.items():
        (folder / f"{name}.jsonl").write_text(json.dumps(line))
    with fixed_replies(folder, cores[0]) as ports:
        yield Clients(folder, ports, cores[-1], rounds, baseline)


def http(clients: Clients) -> None:
    url = clients.url("fast")
    contenders = {
        "wrk": lambda: clients.wrk("fast")[0],
        "serving_bench, pipeline+http": clients.rate(f"pipeline+{url}", "feed"),
        "serving_bench, json+http": clients.rate(f"json+{clients.url('plain')}", "body"),
        "hey": clients.hey,
        "requests.post in threads": clients.script("requests", url),
    }
    compare("Requests a second over HTTP", contenders, clients.rounds)


def varied(clients: Clients) -> None:
    """No reply repeats, so each must be decoded."""
    contenders = {
        "wrk": lambda: clients.wrk("varied")[0],
        "serving_bench, json+http": clients.rate(f"json+{clients.url('varied')}", "body"),
    }
    compare("Requests a second over HTTP, each reply with its own id", contenders, clients.rounds)


def rpc(clients: Clients) -> None:
    grpc, brpc = (f"127.0.0.1:{port}" for port in (clients.ports.grpc, clients.ports.brpc))
    contenders = {
        "grpcio in threads": clients.script("grpcio", grpc),
        "grpc.aio": clients.script("grpc.aio", grpc),
        "serving_bench, gRPC": clients.rate(f"general+grpc://{grpc}", "tensors"),
        "serving_bench, brpc": clients.rate(f"general+brpc://{brpc}", "tensors"),
    }
    compare("Requests a second over gRPC and brpc", contenders, clients.rounds)


def truth(clients: Clients) -> None:
    cases = {
        "one number": (f"json+{clients.url('varied')}", "body", "price"),
        "1,000 floats": (f"json+{clients.url('vector')}", "body", "vector"),
    }
    for title, (endpoint, feed, name) in cases.items():
        file = f"truth.file={clients.folder / name}.jsonl"
        contenders = {
            "without a truth": clients.rate(endpoint, feed),
            "with a truth": clients.rate(endpoint, feed, file),
        }
        compare(f"Requests a second, for replies of {title}", contenders, clients.rounds)


def baseline(clients: Clients) -> None:
    """Compares with the `runner` command of another checkout, if one is given."""
    grpc = f"general+grpc://127.0.0.1:{clients.ports.grpc}"
    for endpoint, feed in {f"pipeline+{clients.url('fast')}": "feed", grpc: "tensors"}.items():
        if clients.baseline:
            contenders = {
                "baseline": clients.rate(endpoint, feed, runner=clients.baseline),
                "this checkout": clients.rate(endpoint, feed),
            }
            compare(f"Requests a second to {endpoint}", contenders, clients.rounds)


def latency(clients: Clients) -> None:
    def median_ms(*keys: str) -> float:
        return clients.runner(f"pipeline+{clients.url('slow')}", "feed", *keys)[0]["latency_ms_p50"]

    contenders = {
        "wrk": lambda: clients.wrk("slow")[1],
        "serving_bench": median_ms,
        "serving_bench, rate=500": lambda: median_ms("rate=500", "threads=1"),
    }
    compare("Median in ms, against a server that waits 20 ms", contenders, clients.rounds, digits=2)


def memory(clients: Clients) -> None:
    endpoint = f"pipeline+{clients.url('fast')}"
    print("\nPeak memory of all processes")
    for seconds in (4, 40):
        metrics, timing = clients.runner(endpoint, "feed", f"duration={seconds}")
        print(f"{seconds:3} s {metrics['requests']:12,} requests {timing.total_mb:8.1f} MB")


def feed(clients: Clients) -> None:
    line = json.dumps({"x": EMBEDDING}) + "\n"
    with (clients.folder / "large.jsonl").open("w") as file:
        file.writelines(line for _ in range(500 * 2**20 // len(line)))
    _, timing = clients.runner(f"json+{clients.url('fast')}", "large")
    print(f"\nWith a feed of 500 MiB, all processes peaked at {timing.total_mb:.0f} MB")


PARTS = {
    part.__name__: part for part in (http, varied, rpc, truth, baseline, latency, memory, feed)
}
