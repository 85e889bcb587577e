"""The real model servers that `make interop` builds, each in a folder of its own."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from PIL import Image

from tests.support import ROOT

BUILD = ROOT / "build"
SOURCES = ROOT / "tests/interop/servers"

UCI_ROW = (
    "0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, -0.0584, 0.6283, 0.4919, "
    "0.1856, 0.0795, -0.0332"
)
UCI_PRICE = 18.901152
VOCABULARY = ["the", "a", "film", "was", "good", "bad", "plot", ".", ",", "!", "(", ")", "<unk>"]
REVIEWS = [
    "The film was good.|1",
    "A bad, BAD plot!<br /><br />(Unheard words)|0",
    "good|1",
    "the plot | the film\twas; a café?|0",
    "Bad film. Good plot.|0",
]


@dataclass(frozen=True)
class RealServer:
    client: dict
    """The settings of either serving task, for this server once it is running."""
    python: Path
    folder: Path
    command: str
    probe: tuple
    """A URL, a JSON request, and a word that only a prediction has."""
    env: dict = field(default_factory=dict)

    @property
    def hosted(self):
        """The settings with which a task starts the server itself."""
        keys = {"server.command": self.command, "server.dir": self.folder, "server.env": self.env}
        return self.client | keys | {"server.python": self.python, "server.start_timeout": 120}

    @contextmanager
    def running(self):
        """Starts and stops the server with none of the product's code."""
        words = shlex.split(self.command)
        words[:1] = (
            [self.python, words[0]] if ".py" in words[0] else [self.python.parent / words[0]]
        )
        with (self.folder / "output.txt").open("w+") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": log, "start_new_session": True}
            options["env"] = os.environ | self.env
            with subprocess.Popen(words, stdin=subprocess.DEVNULL, **options) as process:
                try:
                    self._await(process, Path(log.name))
                    yield process
                finally:
                    with suppress(psutil.Error):
                        children = psutil.Process(process.pid).children(recursive=True)
                        os.killpg(process.pid, signal.SIGKILL)
                        while any(map(_is_alive, children)):
                            time.sleep(0.02)

    def _await(self, process, log):
        url, request, word = self.probe
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(requests.RequestException), requests.Session() as session:
                session.trust_env = False
                if word in session.post(url, json=request, timeout=30).text:
                    return
            time.sleep(0.1)
        pytest.fail(f"the server didn't start:\n{log.read_text()[-3000:]}")


def python_of(name):
    """Paddle listens on every interface, so these tests want a network with only loopback."""
    if not (BUILD / name / "installed").exists():
        pytest.skip(f"needs `make {name}`")
    if [name for name, status in psutil.net_if_stats().items() if status.isup] != ["lo"]:
        pytest.skip("needs a network namespace with only loopback; use `make interop`")
    return BUILD / name / "bin" / "python"


def uci(folder):
    """Paddle's pipeline example, on its own ports: gRPC 9998 and HTTP 18082."""
    python = python_of("paddle")
    (example,) = BUILD.glob("paddle/lib/python3.9/site-packages/*/env_check/simple_web_service")
    shutil.copytree(example, folder, dirs_exist_ok=True)
    (folder / "feed.jsonl").write_text(json.dumps({"x": UCI_ROW}) + "\n")
    endpoints = ["pipeline+grpc://127.0.0.1:9998", "pipeline+http://127.0.0.1:18082/uci"]
    client = {"endpoints": endpoints, "data.in": folder / "feed.jsonl", "fetch": ["price"]}
    probe = ("http://127.0.0.1:18082/uci/prediction", {"key": ["x"], "value": [UCI_ROW]}, "price")
    return RealServer(client, python, folder, "web_service.py config_cpu.yml", probe)


def text_service(folder):
    """Paddle's WebService with a small text model, which lies in `model`."""
    python, (port,) = python_of("paddle"), _free_ports(1)
    shutil.copytree(SOURCES / "text", folder, dirs_exist_ok=True)
    (folder / "imdb.vocab").write_text("".join(f"{token}\n" for token in VOCABULARY))
    (folder / "part-0").write_text("".join(f"{review}\n" for review in REVIEWS))
    command = [python, "make_model.py", "model", str(len(VOCABULARY) + 1)]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    client = {
        "endpoints": [f"feed+http://127.0.0.1:{port}/imdb"],
        "data.in": folder / "part-0",
        "data.vocab": folder / "imdb.vocab",
        "fetch": ["prediction"],
    }
    request = {"feed": [{"words": REVIEWS[0]}], "fetch": ["prediction"]}
    probe = (f"http://127.0.0.1:{port}/imdb/prediction", request, "[[")
    return RealServer(client, python, folder, f"text_service.py {port}", probe)


def mlserver(folder):
    """MLServer over HTTP and gRPC; `truth.jsonl` holds its model's answers to the feed."""
    python, (http, grpc) = python_of("mlserver"), _free_ports(2)
    shutil.copytree(SOURCES / "mlserver", folder, dirs_exist_ok=True)
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "metrics_endpoint": None}
    settings |= {"http_port": http, "grpc_port": grpc, "grpc_max_message_length": 2**26}
    (folder / "settings.json").write_text(json.dumps(settings | {"debug": False}))
    rows = [[1, 2, 3], [-4, 0, 1], [0.5, 0.25, -0.125], [7, -8, -9], [10, 11, 12]]
    truth = [
        {"y": [2 * x + 1 for x in row], "sign": "positive" if sum(row) > 0 else "négative"}
        for row in rows
    ]
    (folder / "feed.jsonl").write_text("".join(json.dumps({"x": row}) + "\n" for row in rows))
    (folder / "truth.jsonl").write_text("".join(json.dumps(line) + "\n" for line in truth))
    endpoints = [f"kserve+http://127.0.0.1:{http}/linear", f"kserve+grpc://127.0.0.1:{grpc}/linear"]
    client = {"endpoints": endpoints, "data.in": folder / "feed.jsonl"}
    request = {"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": rows[0]}]}
    probe = (f"http://127.0.0.1:{http}/v2/models/linear/infer", request, "positive")
    return RealServer(client, python, folder, "mlserver start .", probe)


def image_pipeline(folder):
    """Paddle's pipeline server, on the example's ports, with a key for each image."""
    server = uci(folder)
    shutil.copy(SOURCES / "images" / "image_service.py", folder)
    client = server.client | {"data.in": write_images(folder / "images"), "fetch": []}
    client["endpoints"] = [one.replace("/uci", "/images") for one in client["endpoints"]]
    request = {
        "key": ["0"],
        "value": [b64encode(min(folder.glob("images/*")).read_bytes()).decode()],
    }
    probe = ("http://127.0.0.1:18082/images/prediction", request, "label")
    return RealServer(client, server.python, folder, "image_service.py", probe)


COLOURS = [(255, 0, 51), (0, 204, 0), (51, 102, 153), (102, 51, 0), (0, 0, 255)]


def write_images(folder):
    folder.mkdir()
    for number, colour in enumerate(COLOURS):
        Image.new("RGB", (40, 30), colour).save(folder / f"{number}.png")
    return folder


def fastapi(folder):
    (port,) = _free_ports(1)
    shutil.copytree(SOURCES / "fastapi", folder, dirs_exist_ok=True)
    url = f"http://127.0.0.1:{port}/predict"
    probe = (url, {"x": [1]}, "label")
    return RealServer(
        {"endpoints": f"json+{url}"}, Path(sys.executable), folder, f"service.py {port}", probe
    )


def _web(folder, script, scheme, path, request, word):
    python, (port,) = python_of("web"), _free_ports(1)
    shutil.copytree(SOURCES / "web", folder, dirs_exist_ok=True)
    url = f"http://127.0.0.1:{port}"
    client, probe = {"endpoints": f"{scheme}+{url}{path}"}, (url + path, request, word)
    return RealServer(client, python, folder, script.format(port=port), probe)


SENTENCES = [
    "The train to Lyon leaves at noon.",
    "The train to Lyon leaves at midday.",
    "Whisk the eggs before adding flour.",
    "Interest rates rose for a third month.",
    "A cat sleeps on the warm windowsill.",
    "The kernel panics when the disk is full.",
    "She won the marathon in record time.",
    "Heavy snow is expected in the mountains tonight.",
]


def minilm(folder):
    """FastAPI, with the int8 MiniLM under test and its float twin as the truth; and uploads."""
    script = f"uploads.py {{port}} {shlex.quote(str(BUILD / 'minilm'))}"
    server = _web(folder, script, "openai", "/int8/v1/embeddings", {"input": ["a"]}, "embedding")
    server.client["truth.endpoint"] = server.client["endpoints"].replace("int8", "float")
    server.client["data.samples"] = [{"input": one} for one in SENTENCES]
    return server


def litserve(folder, api):
    """`api` is upload, lines or chat."""
    scheme, path, word = {
        "upload": ("form", "/predict", "Internal"),  # The probe has no file.
        "lines": ("json", "/predict", "word"),
        "chat": ("openai", "/v1/chat/completions", "three"),
    }[api]
    request = {"text": "a", "model": "m", "messages": [{"role": "user", "content": "a"}]}
    return _web(folder, f"lit.py {{port}} {api}", scheme, path, request, word)


def kserve(folder):
    request = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [1]}]}
    return _web(folder, "half.py {port}", "kserve", "/v2/models/half/infer", request, "outputs")


def gpt2(folder):
    """llama.cpp with a real model, whose tokens take long enough to time."""
    server = llama(folder)
    command = server.command.replace("tiny.gguf", f"{BUILD}/gpt2/model.gguf --no-mmap")
    return replace(server, command=command)


def llama(folder, embeddings=False, says=()):
    """llama.cpp's server with random weights, and two slots that share 1,024 tokens.

    With `says`, the model always says those tokens, and its template knows tools.
    """
    program, (port,) = python_of("llama").with_name("llama-server"), _free_ports(1)
    folder.mkdir(exist_ok=True)
    make = [python_of("triton"), SOURCES / "llama" / "make_model.py", "tiny.gguf", *says]
    subprocess.run(make, cwd=folder, check=True, timeout=120)
    command = (
        f"{program} -m tiny.gguf --host 127.0.0.1 --port {port} -c 1024 -np 2 --kv-unified -t 1 "
        "--offline --no-webui --metrics "
    )
    if says:
        command += f"--jinja --chat-template-file {SOURCES / 'llama' / 'tools.jinja'}"
    else:
        command += "--embeddings --pooling mean" if embeddings else "--chat-template chatml"
    url = f"http://127.0.0.1:{port}/v1/{'embeddings' if embeddings else 'chat/completions'}"
    request = {"input": "a", "messages": [{"role": "user", "content": "a"}], "max_tokens": 1}
    client = {"endpoints": f"openai+{url}", "data.prompt_words": 10}
    return RealServer(client, Path(sys.executable), folder, command, (url, request, "usage"))


TRITON_MODELS = {  # max_batch_size, then the input and the outputs as name, type and dims
    "linear": (8, "x FP32 3", "y FP32 3"),
    "half": (8, "x FP16 3", "y FP16 3"),
    "echo": (8, "x BF16 3", "y BF16 3"),
    "digest": (8, "file STRING 1", "md5 STRING 1", "size INT32 1"),
    "whole": (0, "x FP32 -1,3", "y FP32 3"),
    "mean": (32, "pixels FP32 3,224,224", "y FP32 3"),
    "fp32": (8, "x FP32 64", "y FP32 10"),
    "int8": (8, "x FP32 64", "y FP32 10"),
}


def triton(folder, names=tuple(TRITON_MODELS)):
    """Triton with dynamic batching. `fp32` and `int8` run the `weights.onnx` in their folders."""
    python, (http, grpc) = python_of("triton"), _free_ports(2)
    (packages,) = BUILD.glob("triton/lib/python3.*/site-packages")
    for name in names:
        (version := folder / "models" / name / "1").mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCES / "triton" / "model.py", version)
        most, *tensors = TRITON_MODELS[name]
        lines = ['backend: "python"', f"max_batch_size: {most}"]
        lines += ["dynamic_batching { max_queue_delay_microseconds: 200 }"] * (most == 8)
        for index, (tensor, kind, dims) in enumerate(map(str.split, tensors)):
            role = "output" if index else "input"
            lines.append(f'{role} {{ name: "{tensor}" data_type: TYPE_{kind} dims: [{dims}] }}')
        (version.parent / "config.pbtxt").write_text("\n".join(lines))
    home = packages / "pytriton" / "tritonserver"
    command = (
        f"{home}/bin/tritonserver --model-repository models --backend-directory {home}/backends "
        f"--http-address 127.0.0.1 --http-port {http} --grpc-address 127.0.0.1 --grpc-port {grpc} "
        "--allow-metrics false --exit-timeout-secs 1"
    )
    env = {"LD_LIBRARY_PATH": str(packages / "nvidia_pytriton.libs")}
    env["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    endpoints = [f"kserve+http://127.0.0.1:{http}/linear", f"kserve+grpc://127.0.0.1:{grpc}/linear"]
    x = np.random.default_rng(0).uniform(-4, 4, (20, 3)).astype("float16").astype("float32")
    np.savez(folder / "feed.npz", x=x)
    (folder / "truth.jsonl").write_text("".join(f'{{"y": {y}}}\n' for y in (2 * x + 1).tolist()))
    probe = (f"http://127.0.0.1:{http}/v2/repository/index", {}, "READY")
    client = {"endpoints": endpoints, "data.in": folder / "feed.npz"}
    return RealServer(client, python, folder, command, probe, env)


def _free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def _is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
