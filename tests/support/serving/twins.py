"""Services of JSON and of chat, each with a healthy form and a broken twin that hides well."""

import io
import json
import random
from base64 import b64decode
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from tests.support.serving.llm_server import (
    DONE,
    answering,
    calls,
    chatting,
    delta,
    prompt_of,
    says,
    usage,
)


@dataclass(frozen=True)
class Twins:
    truth: Callable
    """Takes a sample's number, and returns its right answer."""
    healthy: Callable
    """Takes the same, and returns the reply; for chat, its events."""
    broken: Callable
    evidence: str
    """A pattern for what must be said of the broken one."""
    settings: dict = field(default_factory=dict)
    chats: bool = False
    broken_truth: Callable | None = None
    """The truth for the broken one, where that shares its fault."""

    @contextmanager
    def serving(self, folder, is_broken, seed=0):
        """Yields the settings of either task, for twelve samples that depend on the seed."""
        numbers = random.Random(seed).sample(range(200, 900, 2), 6)
        numbers += [number + 1 for number in numbers]
        truth = self.broken_truth if is_broken and self.broken_truth else self.truth
        reply = self.broken if is_broken else self.healthy
        files = {"data.in": lambda n: {"prompt": str(n)}, "truth.file": truth}
        for key, line in files.items():
            (folder / key).write_text("".join(f"{json.dumps(line(n))}\n" for n in numbers))
        if self.chats:
            server = chatting(lambda request: reply(int(prompt_of(request))))
        else:
            server = answering(lambda request: reply(int(request["prompt"])))
        with server as (endpoint, _):
            yield {"endpoints": endpoint, **{key: folder / key for key in files}, **self.settings}


class Classifier:
    """Names a picture's strongest colour. Its broken twin reads BGR for RGB."""

    COLOURS = ("red", "green", "blue")
    evidence = r"only 4 of 12 samples get their label, .* says 'red', but the label is 0 \(blue\)"

    @contextmanager
    def serving(self, folder, is_broken, seed=0):
        def classify(request):
            pixel = Image.open(io.BytesIO(b64decode(request["image"]))).getpixel((0, 0))
            best = int(np.argmax(pixel[::-1] if is_broken else pixel))
            return {"label": self.COLOURS[best], "score": max(pixel) / 255}

        generator = np.random.default_rng(seed)
        for split, count in (("train", 1), ("val", 4)):
            for channel, name in enumerate(self.COLOURS):
                (place := folder / "pictures" / split / name).mkdir(parents=True, exist_ok=True)
                for number in range(count):
                    colour = generator.integers(0, 100, 3) + 150 * (np.arange(3) == channel)
                    Image.new("RGB", (8, 8), tuple(colour.tolist())).save(place / f"{number}.png")
        labels = {"data.split": "val", "truth.labels": True, "min_accuracy": 0.9}
        with answering(classify) as (endpoint, _):
            yield {"endpoints": endpoint, "data.in": folder / "pictures", **labels}


def _weather(n):
    call = {"name": "get_weather", "arguments": {"zip": n, "unit": "C"}}
    return {"text": "", "tool_calls": [call], "finish_reason": "tool_calls"}


def _asks_the_weather(n):
    return calls("get_weather", '{"unit":"C", ', f'"zip": {n}}}')


def _text(n):
    return {"text": f"It is {n}", "tool_calls": [], "finish_reason": "stop"}


def _rambles(n):
    return [delta(reasoning_content=f"zx{n}"), delta(finish="length"), usage(1), DONE]


def _embedding(n, noise=0.0):
    """Neighbours have a cosine of 0.995. Noise of 0.12 takes 0.007 off a cosine, as int8 does."""
    pair, own = (np.random.default_rng(key).normal(size=384) for key in ([0, n // 2], [1, n]))
    return {
        "y": (pair + 0.07 * own + noise * np.random.default_rng([2, n]).normal(size=384)).tolist()
    }


def _ranked(n, scores):
    order = np.random.default_rng(n).permutation(len(scores)).tolist()
    results = [{"index": i, "score": score} for i, score in zip(order, scores, strict=True)]
    return {"results": sorted(results, key=lambda one: -one["score"])}


def _detected(n, box=0.0, score=0.0):
    return {"found": [{"box": [n + box, 2.5 * n], "score": n / 1000 + score}]}


TWINS = {
    "wrong tool": Twins(
        _weather,
        _asks_the_weather,
        lambda _: calls("delete_file", '{"pa'),
        r"'tool_calls' .* is 'delete_file' at \[0\]\['name'\], but the truth is 'get_weather'",
        chats=True,
    ),
    "cut-off arguments": Twins(
        _weather,
        _asks_the_weather,
        lambda _: calls("get_weather", '{"unit":"C", '),
        r"""is '\{"unit":"C", ' at \[0\]\['arguments'\]""",
        chats=True,
    ),
    "wrong finish": Twins(
        _text,
        lambda n: says("It is", f" {n}"),
        lambda n: [delta(f"It is {n}", finish="length"), usage(2), DONE],
        "'finish_reason' .* is 'length', but the truth is 'stop'",
        chats=True,
    ),
    "only reasoning": Twins(
        _text,
        lambda n: [delta(reasoning_content="hm"), *says("It is", f" {n}")],
        _rambles,
        r"12 of 12 samples are not judged: .* no text and no tool call.*strict=true",
        chats=True,
        broken_truth=lambda _: {"text": "", "tool_calls": [], "finish_reason": "length"},
    ),
    "next class": Twins(
        lambda n: {"class_id": n, "score": n / 999},
        lambda n: {"class_id": n, "score": n / 995},
        lambda n: {"class_id": n + 1, "score": n / 999},
        "'class_id' .* integers must be equal",
        {"rtol": 0.01},
    ),
    "error in a 200": Twins(
        lambda n: {"data": n},
        lambda n: {"code": 0, "success": True, "data": n},
        lambda _: {"code": 500, "success": False, "message": "no GPU", "data": None},
        "success is false: .*no GPU",
    ),
    "error code": Twins(
        lambda n: {"data": n},
        lambda n: {"code": 0, "data": n},
        lambda n: {"code": 7, "message": "a stale answer", "data": n},
        "code is 7, but expect.reply has 0: .*a stale answer",
        {"expect.reply": {"code": 0}},
    ),
    "neighbour's embedding": Twins(
        _embedding,
        lambda n: _embedding(n, 0.12),
        lambda n: _embedding(n ^ 1, 0.02),
        r"with another sample's; it got the answer of sample \d+",
        {"cosine": 0.98},
    ),
    "noisy embedding": Twins(
        _embedding,
        lambda n: _embedding(n, 0.12),
        lambda n: _embedding(n, 0.5),
        r"has a cosine of 0.[89]\d+ with the truth, under cosine=0.98",
        {"cosine": 0.98},
    ),
    "wrong ranking": Twins(
        lambda n: _ranked(n, [0.9, 0.8, 0.5, 0.4, 0.1]),
        lambda n: _ranked(n, [0.83, 0.85, 0.41, 0.45, 0.2]),
        lambda n: _ranked(n, [0.9, 0.4, 0.5, 0.3, 0.1]),
        r"only 0 of 12 samples have the truth's top-2, .* ranks \[\d, \d\] best",
        {"top1": 1, "topk": 2},
    ),
    "loose scores": Twins(
        _detected,
        lambda n: _detected(n, box=0.8, score=0.005),
        lambda n: _detected(n, box=0.8, score=0.05),
        r"'found.\*.score' .* over tolerances.found.\*.score=0.01",
        {
            "fetch": ["found.*.box", "found.*.score"],
            "tolerances": {"found.*.box": 1, "found.*.score": 0.01},
        },
    ),
    "BGR for RGB": Classifier(),
}
