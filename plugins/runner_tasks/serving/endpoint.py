"""Addresses such as `pipeline+http://host:18082/uci`."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

_SECURE = {"https": "http", "grpcs": "grpc"}
_URL_SAFE = "/%:@!$&'()*+,;=?"


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served. Its text leaves out credentials and the query."""

    scheme: str
    """As typed, in lower case."""
    host: str
    port: int
    path: str = ""
    query: str = field(default="", repr=False)
    authorization: str = field(default="", repr=False)
    typed_path: str = field(default="", repr=False, compare=False)
    """The path with its last slash, if it was typed with one."""

    @classmethod
    def parse(cls, address: str) -> "Endpoint":
        url = urlsplit(address.strip())
        if not url.scheme or not url.hostname:
            raise ValueError("an endpoint looks like pipeline+http://127.0.0.1:18082/uci")
        port = url.port or {"http": 80, "https": 443, "grpcs": 443}.get(url.scheme.split("+")[-1])
        if port is None:
            raise ValueError(f"{url.scheme}://{url.hostname} needs a port")
        authorization = ""
        if url.username is not None:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        host, path = url.hostname.encode("idna").decode(), unquote(url.path).lstrip("/")
        return cls(url.scheme, host, port, path.rstrip("/"), url.query, authorization, path)

    @property
    def tls(self) -> bool:
        return self.scheme.rpartition("+")[2] in _SECURE

    @property
    def plain_scheme(self) -> str:
        """The scheme without its TLS."""
        protocol, plus, transport = self.scheme.rpartition("+")
        return protocol + plus + _SECURE.get(transport, transport)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def target(self, route: str) -> str:
        """Returns the target of an HTTP request line."""
        query = f"?{quote(self.query, safe=_URL_SAFE)}" if self.query else ""
        return quote(route, safe="/:") + query  # A server may match `model:predict` undecoded.

    def with_login(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        """Returns the headers, with basic authorization if the address has `user:password@`."""
        return {"Authorization": self.authorization, **headers} if self.authorization else headers

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}/{self.path}".removesuffix("/")
