"""Keeps credentials out of everything that is stored or printed. The guest uses it too."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

MASK = "***"

# A shorter secret would match ordinary words and numbers; it is masked by its key alone.
_SHORTEST_SECRET = 6

_CREDENTIAL = r"auth(?!or\b)|token(?!i[sz]|s\b)|secret|passw|cookie|credential|signature|key\b"
_SIGNING = r"x-amz-[\w-]+|x-goog-[\w-]+|\w*access_?(?:key_?)?id|expires|policy|sig|se|st|code"
_NAME = rf"[\w-]{{0,40}}(?:{_CREDENTIAL})[\w-]{{0,40}}"
_VALUE = r"[^\s'\"]+"
# Each pattern's first group is kept, and none spans a line.
_PASSWORD_IN_URL = re.compile(r"(://)[^/?#\s]+(?=@)")
_PARAMETER = re.compile(rf"([?&](?i:(?=[\w-]{{3}}|s[et]=)(?:{_SIGNING}|{_NAME}))=)[^&#\s'\"]+")
_AUTHORIZATION = re.compile(rf"(?i)(\bAuthorization[:=] *(?:Bearer|Basic|Token) +){_VALUE}")
_VARIABLE_ENDS = ("TOKEN=", "SECRET=", "PASSWORD=", "_KEY=")
_VARIABLE = re.compile(
    rf"((?<![^\s:'\"])[A-Z_]{{0,40}}(?:{'|'.join(_VARIABLE_ENDS)})['\"]?){_VALUE}"
)
_ANY_OPTION = re.compile(r"-[-uhH]")
_HEADER_OPTION = re.compile(rf"(-(?i:(?:H|-header)[ =]?['\"]{_NAME}): *)[^'\"\r\n]+")
_SECRET_OPTION = re.compile(
    rf"(--(?<!\S--)(?i:[\w-]{{0,20}}(?:password|token|bearer|secret|api-key))[ =]['\"]?){_VALUE}"
)
# `curl -u user:password`, but not `docker run -u user:group` or `python -u file.py:main`
_USER_OPTION = re.compile(rf"(-(?<!\S-)(?:u *|-user[ =]+)['\"]?)[^\s:'\"()=]+:(?!//){_VALUE}")
_PROGRAM = re.compile(r"(?<![^\s/:'\"])(?:curl|(docker|podman|nerdctl|rsync|sort|python[\d.]*))\s")
_CREDENTIAL_KEY = re.compile(
    r"(?:^|_)(?:(?:access|api|auth|hf)?token|secret|passw(?:or)?d|passphrase|credentials?|cookie"
    r"|auth|authorization|(?:access|account|api|auth|license|private|secret)_?key"
    r"|(?:anthropic|cohere|gemini|hf|mistral|openai|wandb)_?key)s?$"
)
_VOCABULARY_TOKEN = re.compile(
    r"(?:^|_)(?:blank|bos|cls|end|eo[dst]|image|mask|pad|padding|placeholder|sep|sos|special|start"
    r"|stop|unk|unknown)_token$|tokens$"
)
_REFERENCE = re.compile(r"\$\{oc\.env:|(?:^|[ :])\$(?:[A-Z_][A-Z0-9_]*|\{\w+\})$")
# By S3's, Google's, CloudFront's and Azure's schemes. Any other parameter may pick the object.
_SIGNED = re.compile(r"[?&](?:x-amz-signature|x-goog-signature|signature|sig)=", re.IGNORECASE)
_SIGNATURE_PART = re.compile(
    r"(?<=[?&])(?:x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires"
    r"|policy|key-pair-id|sig|se|st|sk[et])=[^&#]*",
    re.IGNORECASE,
)
# What services hand out, by the prefixes that they give it so that it can be recognised.
_ISSUED = re.compile(
    r"(?<![\w-])(?:hf_[A-Za-z0-9]{30}|gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}|glpat-[\w-]{20}"
    r"|sk-(?=[\w-]*[A-Z])[\w-]{32}|xox[abprs]-\d[\w-]{20}|AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}\b)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[\w+/]{20}"
)
_ASSIGNED = re.compile(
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
        text = _SECRET_OPTION.sub(_hide, _HEADER_OPTION.sub(_hide, text))
        text = _USER_OPTION.sub(_hide_password, text)
    if "authorization" in text.lower():
        text = _AUTHORIZATION.sub(_hide, text)
    if any(end[-2] in text and end in text for end in _VARIABLE_ENDS):
        text = _VARIABLE.sub(_hide, text)
    return text


def mask_words(words: Sequence[str], secrets: Collection[str] = ()) -> list[str]:
    """Masks each word of a command, going by the program and the option before it too."""
    masked, program = [], ""  # `mask` changes no program and no option, so they can be cut off
    for option, word in zip(["", *words], words):
        start = f"{program}{option} '" if option in ("-u", "--user", "-H", "--header") else program
        masked.append(mask(start + _without(word, secrets))[len(start) :])
        if named := _PROGRAM.fullmatch(f"{word.rpartition('/')[2]} "):
            program = named[0]
    return masked


def holds_credential(text: str) -> bool:
    """Says whether a file of code or config spells out a credential, beyond reasonable doubt.

    It is a token of a well-known form, a private key, or a literal of letters and digits that is
    a URL's password or is given to a name such as `api_key`.
    """
    literals = _LOGIN.findall(text) + [
        found["quoted"] or found["bare"]
        for found in _ASSIGNED.finditer(text)
        if is_credential_key(found["name"])
    ]
    return bool(_ISSUED.search(text)) or any(
        re.search(r"\d", each) and not _NO_LITERAL.search(each) for each in literals
    )


def unsigned(location: str) -> str:
    """Returns what stays the same when a URL is signed again, or given another password."""
    if location.startswith("/"):
        return location
    url = re.sub(r"(?<=://)[^/?#]+@", "", location, count=1)
    return _SIGNATURE_PART.sub("", url) if _SIGNED.search(url) else url


def names_credential(name: str) -> bool:
    """Says whether an environment variable or header of this name is likely to hold one."""
    return re.search(_CREDENTIAL, name, re.IGNORECASE) is not None


def is_credential_key(name: str) -> bool:
    """Says whether a text setting holds a credential, by the last part of its name.

    `hf_token` and `api_key` do; `max_tokens`, `eos_token`, `label_key` and `token_file` don't.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.rpartition(".")[2]).lower()
    words = re.sub(r"_(?:\d+|read|write)$", "", words)
    return bool(_CREDENTIAL_KEY.search(words)) and not _VOCABULARY_TOKEN.search(words)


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


def _hide(match: re.Match[str]) -> str:
    # A reference to a secret is no secret, and `rerun` needs it.
    return match[0] if _REFERENCE.search(match[0][len(match[1]) :]) else match[1] + MASK
