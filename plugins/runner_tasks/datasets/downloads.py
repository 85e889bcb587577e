"""Downloads many small files from many hosts at once, and is gentle with each host."""

import asyncio
import errno
import ipaddress
import os
import re
import socket
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any
from urllib.parse import urljoin, urlsplit

import aiohttp
import urllib3

from runner_tasks.datasets.download_rules import (
    BUSY,
    CUT,
    NO_CONNECTION,
    PASSING,
    TIMED_OUT,
    Limits,
)
from runner_tasks.imaging.formats import BadImage

AGENT = "runner"
AT_ONCE, PER_HOST = 128, 6
PAUSES_S = (0.5, 2.0)
"""Before the second and the third try."""
PATIENCE_S = 30
"""How long a host may do nothing but fail."""
_BEGUN_PER_HOST = 32
_LONGEST_PAUSE_S = 60
_MOST_REDIRECTS, _MOST_FAILURES = 10, 50
_REDIRECTS, _BUSY = (301, 302, 303, 307, 308), (408, 425, 429, 500, 502, 503, 504, *range(520, 525))
_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_FOR_AGENT = re.compile(r"\s*(?!max-|unavailable_after)([\w.-]+)\s*:(.*)")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_NOT_PUBLIC = "its address isn't public; data.private=true allows that"

_Outcome = tuple[int, int] | BadImage
"""Where a body lies in the spool, or why there is none."""


def download(
    urls: Sequence[str], limits: Limits, scratch: Path | None = None
) -> Iterator[bytes | BadImage]:
    """Yields each URL's content in order, or why there is none.

    What arrives early waits in a nameless file, so that a slow link holds up no other.
    """
    arrived: SimpleQueue[tuple[int, _Outcome] | BaseException] = SimpleQueue()
    early: dict[int, _Outcome] = {}
    with tempfile.TemporaryFile(dir=scratch) as spool:
        loop = asyncio.new_event_loop()
        # Names are resolved in threads, which mostly wait.
        loop.set_default_executor(ThreadPoolExecutor(AT_ONCE))
        work = loop.create_task(_Client(limits, spool, arrived).fetch_all(urls))
        thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([work]),))
        thread.start()
        try:
            for number in range(len(urls)):
                while number not in early:
                    if isinstance(news := arrived.get(), BaseException):
                        raise news
                    early[news[0]] = news[1]
                found = early.pop(number)
                yield found if isinstance(found, BadImage) else os.pread(spool.fileno(), *found)
        finally:
            loop.call_soon_threadsafe(work.cancel)
            thread.join()
            loop.close()


def is_public(address: str) -> bool:
    """An IPv6 address that stands for an IPv4 one counts as that."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    is_site_local = getattr(ip, "is_site_local", False)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or is_site_local)


def opt_out(headers: Iterable[str]) -> str | None:
    """Returns the `X-Robots-Tag` directive that forbids us an image, if any does."""
    for header in headers:
        agent = AGENT
        for directive in header.lower().split(","):
            if named := _FOR_AGENT.fullmatch(directive):
                agent, directive = named.groups()
            if agent == AGENT and directive.strip() in _OPT_OUTS:
                return directive.strip()
    return None


class _LeftAlone(BadImage):
    """The host isn't asked any more, so trying again is of no use."""


@dataclass
class _Host:
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PER_HOST))
    begun: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_BEGUN_PER_HOST))
    """A link holds it through all its tries, so that an outage doesn't use up the others'."""
    not_before: float = 0.0
    failures: int = 0
    """In a row, for a passing cause."""
    failing_since: float = 0.0
    is_given_up: bool = False

    def count(self, has_failed: bool) -> None:
        now = time.monotonic()
        self.failing_since = self.failing_since if self.failures else now
        self.failures = self.failures + 1 if has_failed else 0
        is_long = now - self.failing_since >= PATIENCE_S
        self.is_given_up = self.failures >= _MOST_FAILURES and is_long

    async def wait(self) -> None:
        """Waits as long as the host asked, or raises BadImage if it isn't to be asked now."""
        while (pause := self.not_before - time.monotonic()) > 0:
            if pause > _LONGEST_PAUSE_S:
                raise _LeftAlone(BUSY, "it asked for a long pause")
            await asyncio.sleep(pause)
        if self.is_given_up:
            raise _LeftAlone(BUSY, f"it was given up after failing for {PATIENCE_S} s")


class _Client:
    def __init__(self, limits: Limits, spool: IO[bytes], arrived: SimpleQueue[Any]) -> None:
        self._limits, self._spool, self._arrived = limits, spool, arrived
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def fetch_all(self, urls: Sequence[str]) -> None:
        try:
            async with self._new_session() as self._session, asyncio.TaskGroup() as tasks:
                for number, url in enumerate(urls):
                    tasks.create_task(self._deliver(number, url))
        except Exception as error:  # such as a full disk, which is no link's fault
            self._arrived.put(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)

    def _new_session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2, socket_factory=self._socket)
        return aiohttp.ClientSession(
            connector=connector,
            headers={
                "User-Agent": f"Mozilla/5.0 (compatible; {AGENT})",
                "Accept-Encoding": "identity",
            },
            timeout=aiohttp.ClientTimeout(total=self._limits.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _socket(self, info: Any) -> socket.socket:
        """Checks the very address that is connected to, however a name or a redirect led to it."""
        family, kind, protocol, _, address = info
        if not self._limits.private and not is_public(address[0]):
            raise PermissionError(errno.EACCES, _NOT_PUBLIC)
        return socket.socket(family, kind, protocol)

    async def _deliver(self, number: int, url: str) -> None:
        try:
            async with self._hosts[_host_of(url)].begun:
                outcome = await self._tried(url)
        except BadImage as fault:
            outcome = fault
        self._arrived.put((number, outcome))

    async def _tried(self, url: str) -> _Outcome:
        outcome: _Outcome
        for pause in (*PAUSES_S, None):
            try:
                body = await self._follow(url)
            except BadImage as fault:
                outcome = BadImage(fault.reason, fault.detail)  # its traceback may hold a body
                if pause is None or fault.reason not in PASSING or isinstance(fault, _LeftAlone):
                    break
            else:
                outcome = len(body), self._spool.tell()
                self._spool.write(body)
                self._spool.flush()
                break
            await asyncio.sleep(pause)
        return outcome

    async def _follow(self, url: str) -> bytearray:
        for _ in range(_MOST_REDIRECTS + 1):
            host = self._hosts[_host_of(url)]
            async with host.turns:
                await host.wait()
                try:
                    async with self._turns:
                        answer = await self._get(url, host)
                except BadImage as fault:
                    host.count(has_failed=fault.reason in PASSING)
                    raise
                host.count(has_failed=False)
            if isinstance(answer, bytearray):
                return answer
            url = answer
        raise BadImage("too many redirects")

    async def _get(self, url: str, host: _Host) -> bytearray | str:
        """Returns the body, or where a redirect leads."""
        try:
            async with self._session.get(url, allow_redirects=False) as reply:
                if reply.status in _REDIRECTS and "Location" in reply.headers:
                    return urljoin(url, reply.headers["Location"])
                _check(reply, host)
                return await self._body(reply)
        except BadImage:
            raise
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _fault(error) from None

    async def _body(self, reply: aiohttp.ClientResponse) -> bytearray:
        most, body = self._limits.max_mb * 1e6, bytearray()
        while max(reply.content_length or 0, len(body)) <= most:
            if not (chunk := await reply.content.readany()):
                return body
            body += chunk
        raise BadImage("too large", f"it is over data.max_mb={self._limits.max_mb:g}")


def _host_of(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    raise BadImage("bad URL", "only http and https are fetched")


def _check(reply: aiohttp.ClientResponse, host: _Host) -> None:
    if reply.status in _BUSY:
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            pause = urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", ""))
            host.not_before = max(host.not_before, time.monotonic() + pause)
        raise BadImage(BUSY, f"HTTP {reply.status}")
    if reply.status not in (200, 203):
        raise BadImage(f"HTTP {reply.status}")
    if directive := opt_out(reply.headers.getall("X-Robots-Tag", ())):
        raise BadImage("opted out", f"X-Robots-Tag: {directive}")


def _fault(error: Exception) -> BadImage:
    """The library's own messages quote the URL, which may be signed, so none is passed on."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(error, TimeoutError):
        return BadImage(TIMED_OUT, "data.timeout sets the limit")
    if isinstance(error, aiohttp.ClientSSLError):
        return BadImage("no secure connection", type(error).__name__)
    if _NOT_PUBLIC in str(cause):
        return BadImage("private address", _NOT_PUBLIC)
    if isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN:
        return BadImage("unknown host")
    if isinstance(error, ValueError):
        return BadImage("bad URL", type(error).__name__)
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return BadImage(CUT)
    if isinstance(error, aiohttp.ClientResponseError):
        return BadImage("bad reply", "it isn't HTTP")
    number = cause.errno if isinstance(cause, OSError) else None
    return BadImage(NO_CONNECTION, errno.errorcode.get(number or 0, type(cause).__name__))
