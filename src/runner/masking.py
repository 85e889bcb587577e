"""Strikes credentials from text: known ones, and any by their form. The guest uses it too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from .credentials import ISSUED, ISSUED_PREFIXES, is_credential, is_reference, is_words

MASK = "***"

# A shorter secret would match ordinary words and numbers; it is masked by its key alone.
_SHORTEST_SECRET = 6

_CREDENTIAL = r"auth(?!or\b)|token(?!i[sz]|s\b)|secret|passw|cookie|credential|signature|key\b"
_SIGNING = r"x-amz-[\w-]+|x-goog-[\w-]+|\w*access_?(?:key_?)?id|expires|policy|sig|se|st|code"
_NAME = rf"[\w-]{{0,40}}(?:{_CREDENTIAL})[\w-]{{0,40}}"
_VALUE = r"[^\s'\"]+"
# Each pattern's first group is kept, and none spans a line.
_LOGIN_WITH_A_SLASH = r"[\w.-]{1,99}:(?!\d+/)[\w+/=]{8,200}"  # as in a key of AWS's; not a port
_PASSWORD_IN_URL = re.compile(rf"(://)(?:[^/?#\s]+|{_LOGIN_WITH_A_SLASH})(?=@)")
_PARAMETER = re.compile(rf"([?&](?i:(?=[\w-]{{3}}|s[et]=)(?:{_SIGNING}|{_NAME}))=)[^&#\s'\"]+")
_AUTHORIZATION = re.compile(rf"(?i)(\bAuthorization[:=] *(?:Bearer|Basic|Token) +){_VALUE}")
_ASSIGNED_ENDS = ("token=", "secret=", "password=", "passwd=", "pwd=", "key=")
# As a variable before a command, a part of a database's DSN, or an argument that code prints.
_ASSIGNED = re.compile(
    rf"(?i)((?<![\w.-])([\w.-]{{0,60}}(?:{'|'.join(_ASSIGNED_ENDS)}))(['\"]?))"
    r"((?<=['\"])[^'\"\r\n]+(?=\3)|\$?\{[^}\r\n]*\}|[^\s'\";&]+)"
)
_ANY_OPTION = re.compile(r"-[-uhH]")
_HEADER_OPTION = re.compile(rf"(-(?i:(?:H|-header)[ =]?['\"]{_NAME}): *)[^'\"\r\n]+")
_SECRET_OPTION = re.compile(
    r"(--(?<!\S--)(?i:([\w-]{0,20}(?:password|token|bearer|secret|api[-_]key)) )(['\"]?))"
    rf"((?!-){_VALUE})"
)
# `curl -u user:password`, but not `docker run -u user:group` or `python -u file.py:main`
_USER_OPTION = re.compile(rf"(-(?<!\S-)(?:u *|-user[ =]+)['\"]?)[^\s:'\"()=]+:(?!//){_VALUE}")
_PROGRAM = re.compile(r"(?<![^\s/:'\"])(?:curl|(docker|podman|nerdctl|rsync|sort|python[\d.]*))\s")
# By S3's, Google's, CloudFront's and Azure's schemes. Any other parameter may pick the object.
_SIGNED = re.compile(r"[?&](?:x-amz-signature|x-goog-signature|signature|sig)=", re.IGNORECASE)
_SIGNATURE_PART = re.compile(
    r"(?<=[?&])(?:x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires"
    r"|policy|key-pair-id|sig|se|st|sk[et])=[^&#]*",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[\w+/]{20}")
_LITERAL = re.compile(
    r"(?m)(?<![\w.-])(?P<name>[\w.-]{3,80})(?:"
    r"""['"]?\]?(?:: *\w+)? *[:=] *(?P<quote>['"])(?P<quoted>[^\s'"]{8,})(?P=quote)"""
    r"""|(?:=|: +| = )(?P<bare>[^\s'"(),;\[\]]{8,})[ \t]*(?:#.*)?\r?$)"""
)
_LOGIN = re.compile(r"""://[^/?#\s:@'"]*:([^/?#\s@'"]{6,})@""")
_NO_LITERAL = re.compile(
    r"[$<{%*]|^[/~.]|^[A-Z0-9_]+_[A-Z0-9_]+$|^[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$|://"
    r"|^[a-z]+\d?$|^[a-z][a-z0-9]*(?:_[a-z0-9]+)+$|(?i:example|your|dummy|changeme|xxxx|passw|secret|token|key)"
)


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """Returns `text` without the given secrets, or anything shaped like a credential."""
    text = _without(text, secrets) if secrets else text
    # All that a program prints comes through here, so a quick search goes before each pattern.
    if "@" in text:
        text = _PASSWORD_IN_URL.sub(_hide, text)
    if "?" in text or "&" in text:
        text = _PARAMETER.sub(_hide, text)
    if _ANY_OPTION.search(text):
        text = _SECRET_OPTION.sub(_hide_option, _HEADER_OPTION.sub(_hide, text))
        text = _USER_OPTION.sub(_hide_password, text)
    if "authorization" in (lower := text.lower()):
        text = _AUTHORIZATION.sub(_hide, text)
    if "=" in text and any(end in lower for end in _ASSIGNED_ENDS):
        text = _ASSIGNED.sub(_hide_assigned, text)
    if any(prefix in text for prefix in ISSUED_PREFIXES):
        text = ISSUED.sub(MASK, text)
    return text


def mask_words(words: Sequence[str]) -> list[str]:
    """Masks each word of a command, going by the program and the option before it too."""
    masked, program = [], ""  # `mask` changes no program and no option, so they can be cut off
    for option, word in zip(["", *words], words):
        start = f"{program}{option} '" if option in ("-u", "--user", "-H", "--header") else program
        masked.append(mask(start + word)[len(start) :])
        if named := _PROGRAM.fullmatch(f"{word.rpartition('/')[2]} "):
            program = named[0]
    return masked


def credentials_in(text: str) -> list[str]:
    """Returns the passwords in a URL or a DSN, which code may go on to print by themselves."""
    assigned = [each[4] for each in _ASSIGNED.finditer(text) if _hide_assigned(each) != each[0]]
    return [each for each in (*_LOGIN.findall(text), *assigned) if "${" not in each]


def holds_credential(text: str) -> bool:
    """Says whether a file of code or config spells out a credential, beyond reasonable doubt.

    It is a token of a well-known form, a private key, or a literal of letters and digits that is
    a URL's password or is given to a name such as `api_key`.
    """
    literals = _LOGIN.findall(text) + [
        found["quoted"] or found["bare"]
        for found in _LITERAL.finditer(text)
        if is_credential(found["name"], found["quoted"] or found["bare"])
    ]
    return bool(ISSUED.search(text) or _PRIVATE_KEY.search(text)) or any(
        re.search(r"\d", each) and not _NO_LITERAL.search(each) for each in literals
    )


def unsigned(location: str) -> str:
    """Returns what stays the same when a URL is signed again, or given another password."""
    if location.startswith("/"):
        return location
    url = re.sub(r"(?<=://)[^/?#]+@", "", location, count=1)
    return _SIGNATURE_PART.sub("", url) if _SIGNED.search(url) else url


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return text


def _hide_password(match: re.Match[str]) -> str:
    """Masks the value of `-u`, unless its program takes no password, or it is ids or host:port."""
    line = match.string[max(0, match.start() - 2000) : match.start()].rpartition("\n")[2]
    programs = _PROGRAM.findall(line)
    is_harmless = re.fullmatch(r"\d+:\d+|[\w.-]+:\d{2,5}(/\S*)?", match[0][len(match[1]) :])
    return match[0] if (programs[-1] if programs else is_harmless) else _hide(match)


def _hide_option(match: re.Match[str]) -> str:
    return _hide(match) if is_credential(match[2], match[4]) else match[0]


def _hide_assigned(match: re.Match[str]) -> str:
    name, value = match[2][:-1], match[4].rstrip(",)")
    # A language model's `token=the`, and a line of a traceback such as `password=args.password`.
    is_ordinary = (name.endswith("token") and is_words(value)) or (
        not match[3] and value.endswith(f".{name}")
    )
    return _hide(match) if is_credential(name, value) and not is_ordinary else match[0]


def _hide(match: re.Match[str]) -> str:
    return match[0] if is_reference(match[0][len(match[1]) :]) else match[1] + MASK
