import socket

import pytest

from runner.inputs import stores
from tests.support.web_server import serving


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(stores, "WAITS_S", (0.001,) * len(stores.WAITS_S))
