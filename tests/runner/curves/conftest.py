import pytest

from tests.support.logs import FollowedRun


@pytest.fixture
def run(tmp_path):
    return FollowedRun(tmp_path / "outputs")
