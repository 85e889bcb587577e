"""Shares this machine's GPUs among runs, whoever starts them and wherever their outputs go.

Each run that holds or awaits GPUs locks one numbered file in a common folder and writes its claim
there. A claim counts only while its file is locked, so a kill releases it. Claims are served in
the order of their arrival.
"""

import fcntl
import itertools
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from io import FileIO
from pathlib import Path

import msgspec

from runner.errors import Refused
from runner.machine import visible_gpus
from runner.terminal import echo

# Not TMPDIR, which differs between users and between Slurm jobs.
_FOLDER = "/tmp/runner-gpus"
_POLL_S = 0.1
_SUSPENDED_S = 10
"""A waiting run that hasn't looked for this long, as after Ctrl-Z, holds up nobody."""


@dataclass(frozen=True)
class _Claim:
    pid: int
    turn: int
    share: float
    """How much of each GPU it takes."""
    gpus: list[str]
    """The UUIDs that it holds or, until it is granted, those that it could use."""
    granted: bool = False


def check_gpus(amount: float) -> None:
    """Raises `Refused` unless this machine could ever lease that many GPUs."""
    if not (0 <= amount < 1 or (amount >= 1 and amount % 1 == 0)):
        raise Refused(f"gpus={amount:g} must be a whole number, or a share of one GPU such as 0.5")
    if amount and amount > (count := len(visible_gpus())):
        variable = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if variable is None else f" with CUDA_VISIBLE_DEVICES={variable!r}"
        fix = "ask for fewer" if count else "check `nvidia-smi`"
        raise Refused(f"gpus={amount:g}, but this machine has {count or 'no GPU'}{hidden}; {fix}")


@contextmanager
def lease_gpus(amount: float) -> Iterator[list[str]]:
    """Waits for that many GPUs, or that share of one, and yields their CUDA_VISIBLE_DEVICES ids."""
    check_gpus(amount)
    if not amount:
        yield []
        return
    names, folder = visible_gpus(), Path(os.environ.get("RUNNER_LEASES") or _FOLDER)
    with ExitStack() as held:
        try:
            _make_shared(folder)
            with exclusive(folder):
                turn = max((claim.turn for claim in _claims(folder)), default=0) + 1
                file = held.enter_context(_lock_free_file(folder))
                _write(file, claim := _Claim(os.getpid(), turn, min(amount, 1), list(names)))
            uuids = _wait(folder, file, claim, math.ceil(amount))
        except OSError as error:
            raise Refused(
                f"can't keep GPU leases in {folder}: {error.strerror}; "
                "set RUNNER_LEASES to a folder that every user of this machine can write"
            ) from None
        yield [names[uuid] for uuid in uuids]


def _wait(folder: Path, file: FileIO, claim: _Claim, count: int) -> list[str]:
    has_said = False
    while True:
        with exclusive(folder):
            claims = list(_claims(folder))
            if len(chosen := _available(claim, claims)[:count]) == count:
                _write(file, replace(claim, gpus=chosen, granted=True))
                return chosen
            os.utime(file.fileno())
        holders = {c.pid for c in claims if c.granted and set(c.gpus) & set(claim.gpus)}
        if holders and not has_said:
            has_said = True
            wanted = "a free GPU" if count == 1 else f"{count} free GPUs"
            echo(f"waiting for {wanted}; in use by pid {', '.join(map(str, sorted(holders)))}")
        time.sleep(_POLL_S)


def _available(claim: _Claim, claims: list[_Claim]) -> list[str]:
    """Returns the GPUs that have room for it, fullest first, so that whole ones stay free."""
    awaited = {gpu for c in claims if not c.granted and c.turn < claim.turn for gpu in c.gpus}
    used = {gpu: sum(c.share for c in claims if c.granted and gpu in c.gpus) for gpu in claim.gpus}
    free = [gpu for gpu in used if gpu not in awaited and used[gpu] + claim.share <= 1 + 1e-9]
    return sorted(free, key=lambda gpu: -used[gpu])


def _claims(folder: Path) -> Iterator[_Claim]:
    for path in folder.glob("*.claim"):
        with suppress(OSError, msgspec.DecodeError), FileIO(path, opener=_open) as file:
            if not _try_lock(file):
                claim = msgspec.json.decode(file.read(), type=_Claim)
                if claim.granted or time.time() - path.stat().st_mtime < _SUSPENDED_S:
                    yield claim


def _lock_free_file(folder: Path) -> FileIO:
    """Locks the first file that no run holds. They are kept, as only its owner may delete one."""
    paths = (folder / f"{number}.claim" for number in itertools.count())
    while os.path.lexists(path := next(paths)):
        with suppress(OSError):
            file = FileIO(path, "r+", opener=_open)
            if os.fstat(file.fileno()).st_nlink == 1 and _try_lock(file):
                break
            file.close()
    else:
        file = FileIO(path, "x")
        os.fchmod(file.fileno(), 0o666)
        fcntl.flock(file, fcntl.LOCK_EX)
    # A forked child shares the lock, and would hold it after this process is killed.
    os.register_at_fork(after_in_child=file.close)
    return file


def _open(path: str, flags: int) -> int:
    """Opens a file that another user may have made, so never through a link."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _try_lock(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write(file: FileIO, claim: _Claim) -> None:
    file.truncate(os.pwrite(file.fileno(), msgspec.json.encode(claim), 0))


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds a folder's lock, for as long as it takes to look at its claims and add one."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _make_shared(folder: Path) -> None:
    """Makes the folder, which is writable by all from the moment that it has its name."""
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        draft.chmod(0o1777)
        (draft / "0.claim").touch()  # or a rival's rename would replace the empty folder
        (draft / "0.claim").chmod(0o666)
        try:
            draft.rename(folder)
        except OSError:
            (draft / "0.claim").unlink()
            draft.rmdir()
