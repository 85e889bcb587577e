import pytest

from tests.support.serving import real_servers


@pytest.fixture
def uci(tmp_path):
    return real_servers.uci(tmp_path / "uci")


@pytest.fixture(scope="session")
def text_service(tmp_path_factory):
    return real_servers.text_service(tmp_path_factory.mktemp("text"))


@pytest.fixture
def mlserver(tmp_path):
    return real_servers.mlserver(tmp_path / "mlserver")
