import pytest

from runner.masking import mask


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@host/a", "https://***@host/a"),
        ("http://h/a?token=abc&n=1", "http://h/a?token=***&n=1"),
        ("http://h/a?api_key=abc&sig=d", "http://h/a?api_key=***&sig=***"),
        ("/a?AWSAccessKeyId=abc&Signature=d", "/a?AWSAccessKeyId=***&Signature=***"),
        ("pipe:curl -H 'X-Api-Key: abc' h", "pipe:curl -H 'X-Api-Key: ***' h"),
        ("pipe:curl -u me:abc h", "pipe:curl -u *** h"),
        ("pipe:curl -ume:abc h", "pipe:curl -u*** h"),
        ("pipe:wget --password abc h", "pipe:wget --password *** h"),
        ("pipe:HF_TOKEN=abc get h", "pipe:HF_TOKEN=*** get h"),
        ("Authorization: Bearer abc", "Authorization: Bearer ***"),
    ],
)
def test_credentials_are_masked(text, expected):
    assert mask(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://h/a@b?author=me&max_tokens=5&download=true",
        "http://h/a?token=${oc.env:TOKEN}",
        'pipe:curl -H "Authorization: Bearer $HF_TOKEN" h',
        "python -u server.py --tokenizer bert",
    ],
)
def test_other_text_is_left_alone(text):
    assert mask(text) == text
