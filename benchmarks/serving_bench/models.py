"""Against a streaming server, llama.cpp and Triton, which share all the cores with each client."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import requests

from benchmarks.serving_bench import streaming_server
from benchmarks.serving_bench.rounds import bench, compare
from benchmarks.serving_bench.servers import listens
from benchmarks.timing import measure
from runner.machine import usable_cpus
from tests.support.serving import real_servers
from tests.support.serving.real_servers import BUILD

STREAMS, SECONDS = 64, 3
_PORT = 18000  # The network is this benchmark's own.
_URL = f"http://127.0.0.1:{_PORT}"
_PEERS_ENV = {
    "HF_HOME": str(BUILD / "aiperf/huggingface"),
    "HF_HUB_OFFLINE": "1",
    "no_proxy": "*",
    "GUIDELLM__MAX_WORKER_PROCESSES": str(
        usable_cpus()
    ),  # Its default of 10 would crowd few cores.
}

_AIPERF_NAMES = {
    "ttft_ms_p50": ("time_to_first_token", "p50"),
    "tpot_ms_p50": ("inter_token_latency", "p50"),
    "itl_ms_p50": ("inter_chunk_latency", "p50"),
    "latency_ms_p50": ("request_latency", "p50"),
    "output_tokens_per_s": ("output_token_throughput", "avg"),
    "goodput_per_s": ("goodput", "avg"),
    "input_tokens": ("total_isl", "avg"),
    "output_tokens": ("total_osl", "avg"),
}


@contextmanager
def _streaming(first_s: float, gap_s: float) -> Iterator[None]:
    command = [sys.executable, "-m", streaming_server.__name__, *map(str, (_PORT, first_s, gap_s))]
    with subprocess.Popen(command) as server:
        try:
            while not listens(_PORT) and server.poll() is None:
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def _ours(folder: Path) -> dict[str, float]:
    keys: tuple[str, ...] = (
        f"threads={STREAMS}",
        f"duration={SECONDS}",
        "data.prompt_words=32",
        "warmup=0.5",
    )
    keys += ("goodput.ttft_ms=1000", "goodput.tpot_ms=100")
    return bench(folder, f"endpoints=openai+{_URL}/v1/chat/completions", *keys)[0]


def _prompts(folder: Path) -> Path:
    lines = (json.dumps({"text": f"{number} {'word ' * 31}"}) + "\n" for number in range(5000))
    (path := folder / "prompts.jsonl").write_text("".join(lines))
    return path


def _aiperf(folder: Path) -> float:
    load = f"--concurrency {STREAMS} --benchmark-duration {SECONDS}"
    return float(_aiperf_report(folder, _URL, _prompts(folder), load)["request_throughput"]["avg"])


def _aiperf_report(folder: Path, url: str, prompts: Path, load: str) -> Any:
    options = f"""profile --model mock --url {url} --endpoint-type chat --streaming {load}
        --use-server-token-count --tokenizer openai-community/gpt2
        --input-file {prompts} --custom-dataset-type single_turn --ui-type none
        --no-gpu-telemetry --no-server-metrics --artifact-dir {folder / "aiperf"}"""
    measure([BUILD / "aiperf/bin/aiperf", *options.split()])
    return json.loads((folder / "aiperf/profile_export_aiperf.json").read_text())


def _guidellm(folder: Path) -> float:
    options = f"""run --backend kind=openai_http,target={_URL},model=mock
        --profile kind=concurrent,streams={STREAMS} --constraint kind=max_duration,seconds={SECONDS}
        --data kind=json_file,path={_prompts(folder)} --disable-console
        --output kind=json,path={folder / "guidellm.json"}"""
    measure([BUILD / "guidellm/bin/guidellm", *options.split()])
    (report,) = json.loads((folder / "guidellm.json").read_text())["benchmarks"]
    return float(report["metrics"]["requests_per_second"]["successful"]["mean"])


def streams(folder: Path, rounds: int) -> None:
    os.environ.update(_PEERS_ENV)
    contenders = {
        "aiperf": partial(_aiperf, folder),
        "guidellm": partial(_guidellm, folder),
        "serving_bench": lambda: _ours(folder)["requests_per_s"],
    }
    with _streaming(0, 0):
        compare(f"Streams of {streaming_server.TOKENS} tokens a second", contenders, rounds)


def delays(folder: Path, rounds: int) -> None:
    with _streaming(0.05, 0.01):
        runs = [_ours(folder) for _ in range(rounds)]
    print(f"\nMilliseconds at {STREAMS} streams, against a mock with known delays")
    for metric, delay in {"ttft_ms_p50": 50, "tpot_ms_p50": 10, "itl_ms_p50": 10}.items():
        print(f"{metric:16}{median(run[metric] for run in runs):8.2f}  for {delay}")


def agreement(folder: Path, rounds: int) -> None:
    """Both tools send GPT-2 the same prompts, after a new first word that defeats its cache."""

    def prompts(key: str) -> Path:
        texts = (f"{secrets.randbelow(10**8):08} {'Tell me a story. ' * 6}" for _ in range(count))
        (path := folder / "prompts.jsonl").write_text(
            "\n".join(json.dumps({key: t}) for t in texts)
        )
        return path

    def theirs() -> dict[str, float]:
        load = f"--concurrency 1 --request-count {count} --goodput time_to_first_token:60000"
        load += "".join(f" --extra-inputs {key}:{value}" for key, value in parameters.items())
        report = _aiperf_report(folder, url, prompts("text"), load)
        return {ours: report[name][part] for ours, (name, part) in _AIPERF_NAMES.items()}

    def ours() -> dict[str, float]:
        keys = [f"parameters.{key}={value}" for key, value in parameters.items()]
        keys += [f"requests={count}", "warmup=0", "timeout=60", "goodput.ttft_ms=60000"]
        endpoint = f"endpoints={server.client['endpoints']}"
        return bench(folder, endpoint, f"data.in={prompts('prompt')}", *keys)[0]

    os.environ.update(_PEERS_ENV)
    count, parameters = 10, {"max_tokens": 24, "ignore_eos": "true"}
    server = real_servers.gpt2(folder / "llama")
    url = server.probe[0].removesuffix("/v1/chat/completions")
    with server.running():
        pairs = [(theirs(), ours()) for _ in range(rounds)]
    print(f"\n{'GPT-2 on llama.cpp':22}{'aiperf':>10}{'ours':>10}  ratio")
    for name in _AIPERF_NAMES:
        ratios = [mine[name] / peers[name] for peers, mine in pairs]
        medians = "".join(f"{median(pair[side][name] for pair in pairs):10,.2f}" for side in (0, 1))
        print(f"{name:22}{medians}  {median(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})")


def llama(folder: Path, _rounds: int) -> None:
    def counted() -> float:
        url = server.probe[0].replace("v1/chat/completions", "metrics")
        text = requests.get(url, proxies={"no_proxy": "*"}, timeout=60).text
        return float(re.findall(r"^llamacpp:tokens_predicted_total (\S+)", text, re.MULTILINE)[0])

    server = real_servers.llama(folder / "llama")
    with server.running():
        before, keys = counted(), [f"{key}={value}" for key, value in server.client.items()]
        load = ("threads=4", f"duration={SECONDS}", "warmup=0", "parameters.max_tokens=64")
        ours = bench(folder, *keys, *load)[0]["output_tokens"]
        print(f"\noutput_tokens is {ours:,}, and llama.cpp counted {counted() - before:,.0f}")


def triton(folder: Path, rounds: int) -> None:
    def theirs(endpoint: str) -> float:
        protocol, address = re.findall(r"\+(\w+)://([^/]+)", endpoint)[0]
        script = [BUILD / "mlserver/bin/python", Path(__file__).with_name("triton_script.py")]
        return float(measure([*script, protocol, address, file, "4", str(SECONDS)]).stdout)

    def ours(endpoint: str) -> float:
        keys = ("threads=4", "batch_size=8", f"duration={SECONDS}", "warmup=0.3")
        return bench(folder, f"endpoints={endpoint}", f"data.in={file}", *keys)[0]["requests_per_s"]

    np.save(file := folder / "pixels.npy", np.random.default_rng(0).random((8, 3, 224, 224), "f"))
    server = real_servers.triton(folder / "triton", ["mean"])
    with server.running():
        for endpoint in (one.replace("linear", "mean") for one in server.client["endpoints"]):
            contenders = {"tritonclient": partial(theirs, endpoint)}
            contenders["serving_bench"] = partial(ours, endpoint)
            compare(f"Batches of 8 × 3 × 224 × 224 a second to {endpoint}", contenders, rounds, 1)


PARTS = {part.__name__: part for part in (streams, delays, agreement, llama, triton)}
