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
        r"((?<!\S)(?:-u *|--user +)['\"]?)[^\s:'\"]+:(?!//)[^\s'\"]+",
        # pipe:wget --password ...
        r"((?<!\S)--[\w-]{0,20}(?:password|token|bearer|secret|api-key)[ =]['\"]?)[^\s'\"]+",
        # pipe:HF_TOKEN=... command
        r"((?-i:(?<![^\s:'\"])[A-Z_]{0,40}(?:TOKEN|SECRET|PASSWORD|_KEY))=['\"]?)[^\s'\"]+",
    )
)
_REFERENCE = re.compile(r"\$\{oc\.env:|(?:^|[ :])\$(?:[A-Z_][A-Z0-9_]*|\{\w+\})$")
# By S3's, Google's, CloudFront's and Azure's schemes. Any other parameter may pick the object.
_SIGNED = re.compile(r"[?&](?:x-amz-signature|x-goog-signature|signature|sig)=", re.IGNORECASE)
_SIGNATURE_PART = re.compile(
    r"(?<=[?&])(?:x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires"
    r"|policy|key-pair-id|sig|se|st|sk[et])=[^&#]*",
    re.IGNORECASE,
)


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without the given secrets, or anything shaped like a credential."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    for pattern in _PATTERNS:
        text = pattern.sub(_hide, text)
    return text


def unsigned(location: str) -> str:
    """What stays the same when a URL is signed again, or given another password."""
    if location.startswith("/"):
        return location
    url = re.sub(r"(?<=://)[^/?#]+@", "", location, count=1)
    return _SIGNATURE_PART.sub("", url) if _SIGNED.search(url) else url


def names_credential(name: str) -> bool:
    """Whether an environment variable or header of this name is likely to hold one."""
    return re.search(_CREDENTIAL, name, re.IGNORECASE) is not None


def _hide(match: re.Match[str]) -> str:
    # A reference to a secret is no secret, and `rerun` needs it.
    return match[0] if _REFERENCE.search(match[0][len(match[1]) :]) else match[1] + MASK
