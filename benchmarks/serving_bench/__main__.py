"""python -m benchmarks.serving_bench [http] [rpc] [latency] [memory]

Needs Linux, two cores, and Debian's nginx-light, wrk and hey.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.serving_bench import scripts
from benchmarks.serving_bench.servers import Ports, fixed_replies, nginx_count
from benchmarks.timing import RUNNER, Timing, machine, measure

ROUNDS, SECONDS, IN_FLIGHT = 5, 2, 16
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

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.ports.http}/{name}/prediction"

    def run(self, *command: object) -> Timing:
        return measure(["taskset", "-c", str(self.core), *map(str, command)], timeout=120)

    def runner(self, endpoint: str, *keys: str) -> tuple[dict[str, float], Timing]:
        """The metrics, once nginx's own count has confirmed them."""
        load = [f"threads={IN_FLIGHT}", f"duration={SECONDS}", "warmup=0.2", "fetch=price", *keys]
        files = [f"data.in={self.folder / 'feed.jsonl'}", f"outputs={self.folder / 'outputs'}"]
        if endpoint.startswith("general"):
            files[0] = f"data.in={self.folder / 'tensors.jsonl'}"
        before = nginx_count(self.ports.http)
        timing = self.run(RUNNER, "task=serving_bench", f"endpoints={endpoint}", *files, *load)
        counted = nginx_count(self.ports.http) - before - 1
        metrics = json.loads(Path(timing.stdout.strip(), "run.json").read_text())["metrics"]
        if "brpc" not in endpoint and counted != metrics["total_requests"]:
            raise SystemExit(f"nginx counted {counted}, but we {metrics['total_requests']}")
        return metrics, timing

    def ours(self, endpoint: str, metric: str, *keys: str) -> Callable[[], float]:
        return lambda: self.runner(endpoint, *keys)[0][metric]

    def wrk(self, name: str) -> tuple[float, float]:
        """The rate, and the median in milliseconds."""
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


def compare(title: str, contenders: Mapping[str, Callable[[], float]], digits: int = 0) -> None:
    """Medians over the rounds. Ratios are to the first contender within the same round."""
    rounds = [[figure() for figure in contenders.values()] for _ in range(ROUNDS)]
    print(f"\n{title}")
    for index, name in enumerate(contenders):
        ratios = [figures[index] / figures[0] for figures in rounds]
        middle = median(figures[index] for figures in rounds)
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:32}{middle:10,.{digits}f}  {median(ratios):6.2f}× {spread}", flush=True)


def http(clients: Clients) -> None:
    contenders = {
        "wrk": lambda: clients.wrk("fast")[0],
        "serving_bench": clients.ours(f"pipeline+{clients.url('fast')}", "requests_per_s"),
        "hey": clients.hey,
        "requests.post in threads": clients.script("requests", clients.url("fast")),
    }
    compare("Requests a second over HTTP", contenders)


def rpc(clients: Clients) -> None:
    grpc, brpc = (f"127.0.0.1:{port}" for port in (clients.ports.grpc, clients.ports.brpc))
    contenders = {
        "grpcio in threads": clients.script("grpcio", grpc),
        "serving_bench, gRPC": clients.ours(f"general+grpc://{grpc}", "requests_per_s"),
        "serving_bench, brpc": clients.ours(f"general+brpc://{brpc}", "requests_per_s"),
    }
    compare("Requests a second over gRPC and brpc", contenders)


def latency(clients: Clients) -> None:
    slow = f"pipeline+{clients.url('slow')}"
    contenders = {
        "wrk": lambda: clients.wrk("slow")[1],
        "serving_bench": clients.ours(slow, "latency_ms_p50"),
        "serving_bench, rate=500": clients.ours(slow, "latency_ms_p50", "rate=500", "threads=1"),
    }
    compare("Median in ms, against a server that waits 20 ms", contenders, digits=2)


def memory(clients: Clients) -> None:
    print("\nPeak memory of all processes")
    for seconds in (4, 40):
        metrics, timing = clients.runner(f"pipeline+{clients.url('fast')}", f"duration={seconds}")
        print(f"{seconds:3} s {metrics['requests']:12,} requests {timing.total_mb:8.1f} MB")


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (http, rpc, latency, memory)}
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not parts.keys() >= set(names):
        raise SystemExit(__doc__)
    print(f"serving_bench: {machine()}; {IN_FLIGHT} in flight, {ROUNDS} rounds of {SECONDS} s")
    with tempfile.TemporaryDirectory() as scratch, fixed_replies(Path(scratch), cores[0]) as ports:
        folder = Path(scratch)
        (folder / "post.lua").write_text(_WRK_SCRIPT)
        (folder / "feed.jsonl").write_text(json.dumps({"x": scripts.TEXT}))
        (folder / "tensors.jsonl").write_text(json.dumps({"x": scripts.ROW}))
        for name in names or parts:
            parts[name](Clients(folder, ports, cores[-1]))


if __name__ == "__main__":
    main(sys.argv[1:])
