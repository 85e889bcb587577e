"""The checks on a server that the task started. Each returns its evidence or raises."""

import time
from collections.abc import Sequence

from runner import Failed
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.server.logs import Log
from runner_tasks.serving.server.ports import listeners, ownership_problems, port_holders
from runner_tasks.serving.server.process import Server
from runner_tasks.serving.server.process_tree import GRACE_S
from runner_tasks.serving_check.checklist import Skipped

_RELEASE_S = 2.0


def ports_are_free(endpoints: Sequence[Endpoint]) -> str:
    if holders := port_holders(endpoints):
        raise Failed("; ".join(holders))
    return f"nothing listens on {_ports(endpoints)}"


def listeners_are_its_own(server: Server, endpoints: Sequence[Endpoint]) -> str:
    ports = sorted({endpoint.port for endpoint in endpoints})
    found, pids = listeners(ports), server.pids()
    if faults := [fault for port in ports for fault in ownership_problems(found, port, pids)]:
        raise Failed("; ".join(faults))
    return ", ".join(sorted({f"{one.port}: {one.owner}" for one in found}))


def stops_cleanly(server: Server, endpoints: Sequence[Endpoint], was_ready: bool) -> str:
    death, processes = server.death(), len(server.pids())
    killed, survivors = server.stop()
    if survivors:
        raise Failed(f"the pids {survivors} outlived SIGKILL")
    deadline = time.monotonic() + _RELEASE_S  # A process can be gone before its last thread is.
    while holders := port_holders(endpoints):
        if time.monotonic() > deadline:
            raise Failed(f"after the stop, {'; '.join(holders)}")
        time.sleep(0.02)
    if death and was_ready:
        raise Failed(f"before it was asked to stop, {death}")
    forced = f" ({len(killed)} by SIGKILL, after {GRACE_S:g} s)" if killed else ""
    noun = "process" if processes == 1 else "processes"
    return f"{processes} {noun} stopped{forced}; {_ports(endpoints)} released"


def logs_agree(logs: Sequence[Log], expected: Sequence[str], forbidden: Sequence[str]) -> str:
    if not expected and not forbidden:
        raise Skipped("expect.log and expect.not_log are empty")
    faults, evidence = [], []
    for words in expected:
        if found := _find(logs, words):
            evidence.append(f"{words!r} is in {found[0]}")
        else:
            faults.append(f"{words!r} is not in {', '.join(log.name for log in logs)}")
    for words in forbidden:
        if found := _find(logs, words):
            faults.append(f"the forbidden {words!r} is in {found[0]}: {found[1]}")
        else:
            evidence.append(f"{words!r} is in none of {len(logs)} logs")
    if faults:
        raise Failed("; ".join(faults))
    return "; ".join(evidence)


def _find(logs: Sequence[Log], words: str) -> tuple[str, str] | None:
    lines = ((log.name, log.line_with(words)) for log in logs)
    return next(((name, line) for name, line in lines if line is not None), None)


def _ports(endpoints: Sequence[Endpoint]) -> str:
    return ", ".join(map(str, sorted({endpoint.port for endpoint in endpoints})))
