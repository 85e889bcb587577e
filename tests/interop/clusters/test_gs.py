"""No store is at hand, so only gcsfs's own errors are real here."""

from types import SimpleNamespace

import pytest

from runner import Input, Refused


@pytest.mark.parametrize(("status", "words"), [(403, "denied access"), (404, "no such object")])
def test_a_refusal_of_the_store_is_named_and_not_retried(monkeypatch, status, words):
    from gcsfs.retry import validate_response

    def info(url):
        asked.append(url)
        validate_response(status, b'{"error": {"message": "no"}}', url)

    asked = []
    monkeypatch.setattr("fsspec.filesystem", lambda *_, **__: SimpleNamespace(info=info))
    with pytest.raises(Refused, match=words):
        Input("gs://bucket/a.tar").files()
    assert asked == ["gs://bucket/a.tar"]
