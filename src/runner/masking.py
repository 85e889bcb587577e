"""Keeps credentials out of everything that is stored or printed."""

import re
from collections.abc import Iterable

MASK = "***"

# A shorter secret would match ordinary words and numbers; it is masked by its key alone.
_SHORTEST_SECRET = 6

_CREDENTIAL = r"auth(?!or\b)|token(?!i[sz]|s\b)|secret|passw|cookie|credential|signature|key\b"
_SIGNING = r"x-amz-[\w-]+|x-goog-[\w-]+|\w*access_?(?:key_?)?id|expires|policy|sig|se|st|code"
_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # https://user:password@host
        r"(://)[^/?#\s]+(?=@)",
        # https://host/shard.tar?X-Amz-Signature=...
        rf"([?&](?:{_SIGNING}|[\w-]{{0,40}}(?:{_CREDENTIAL})[\w-]{{0,40}})=)[^&#\s'\"]+",
        # pipe:curl -H 'Authorization: Bearer ...'
        rf"((?:-H|--header)[ =]?['\"][\w-]{{0,40}}(?:{_CREDENTIAL})[\w-]{{0,40}}: *)[^'\"]+",
        r"(\bAuthorization[:=] *(?:Bearer|Basic|Token) +)[^\s'\"]+",
        # pipe:curl -u user:password
        r"((?<!\S)(?:-u|--user) +['\"]?)[^\s:'\"]+:(?!//)[^\s'\"]+",
    )
)


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without the given secrets, or anything shaped like a credential."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    for pattern in _PATTERNS:
        text = pattern.sub(_hide, text)
    return text


def names_credential(name: str) -> bool:
    """Whether an environment variable or header of this name is likely to hold one."""
    return re.search(_CREDENTIAL, name, re.IGNORECASE) is not None


def _hide(match: re.Match[str]) -> str:
    # A reference to a secret is no secret, and `rerun` needs it.
    return match[0] if "${oc.env:" in match[0] else match[1] + MASK
