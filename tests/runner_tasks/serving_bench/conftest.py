import gc
import json

import pytest

from tests.support.serving.llm_server import chatting


@pytest.fixture
def feed(tmp_path):
    """Ten samples, each of which holds its own number."""
    path = tmp_path / "feed.jsonl"
    path.write_text("".join(json.dumps({"x": [float(number)]}) + "\n" for number in range(10)))
    return path


@pytest.fixture
def bench(run_task, feed):
    def run(*endpoints, **settings):
        given = {"endpoints": list(endpoints), "data.in": feed, "warmup": 0}
        return run_task("serving_bench", given | settings)

    return run


@pytest.fixture
def chat(run_task):
    def chat(script, **settings):
        with chatting(script) as (endpoint, requests):
            given = {"endpoints": endpoint, "data.prompt_words": 4, "warmup": 0}
            return run_task("serving_bench", given | settings), requests

    return chat


@pytest.fixture(autouse=True)
def without_pauses():
    """The mocks run in this process, and collecting all that pytest holds would delay a reply."""
    gc.freeze()
    yield
    gc.unfreeze()
