"""What the guest has seen in the code's processes."""

import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.config.arguments import leaves_of
from runner.observer.accesses import Access
from runner.scripts.flags import typed_settings

Event = dict[str, Any]


@dataclass
class Parsed:
    """What the parsers and the Hydra configs of a run's scripts came to."""

    values: dict[str, Any] = field(default_factory=dict)
    typed: list[str] = field(default_factory=list)
    flags: dict[str, Any] = field(default_factory=dict)


class Events:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._listener: Callable[[Any], None] | None = None
        self.accesses: deque[Access] = deque()
        """What Python has seen of files, in processes that the library doesn't observe."""
        self.count = 0
        self._by_kind: dict[str, list[Event]] = {}
        self._lock, self._offset = threading.Lock(), 0
        file.touch()

    def read(self) -> None:
        """Takes in what has been written since the last call. Any thread may call this."""
        with self._lock, suppress(OSError):
            if self.file.stat().st_size == self._offset:
                return
            with self.file.open("rb") as stream:
                stream.seek(self._offset)
                for line in filter(lambda line: line.endswith(b"\n"), stream):
                    self._offset += len(line)
                    with suppress(ValueError):  # torn by a full disk
                        self._add(json.loads(line))

    def tell_of_settings(self, listener: Callable[[Any], None]) -> None:
        """Has the settings of every process given to `listener`, as soon as they are read."""
        with self._lock:
            self._listener = listener
            for event in self.of("settings"):
                listener(event["values"])

    def of(self, kind: str) -> list[Event]:
        return self._by_kind.get(kind, [])

    def last(self, kind: str, fact: str) -> Any:
        return next((each[fact] for each in reversed(self.of(kind))), None)

    @property
    def returned(self) -> dict[str, Any]:
        own = (each["metrics"] for each in self.of("returned") if each["is_main_rank"])
        return {name: value for metrics in own for name, value in metrics.items()}

    @property
    def returned_twice(self) -> str | None:
        """A metric that more than one process has returned, other than further ranks."""
        pids: dict[str, int] = {}
        for each in (each for each in self.of("returned") if each["is_main_rank"]):
            for name in each["metrics"]:
                if pids.setdefault(name, each["pid"]) != each["pid"]:
                    return str(name)
        return None

    @property
    def interpreter(self) -> Event | None:
        """The start of the first process that ran a script of the project's, or else of any."""
        own = {each["pid"] for each in self._all() if each["is_project"]}
        started = self.of("started")
        return next(
            (each for each in started if each["pid"] in own), started[0] if started else None
        )

    @property
    def parsed(self) -> Parsed:
        """The first script's settings, and each further one's under its name.

        An installed program's count only where no script ran, as it may be a launcher.
        """
        has_script = any(each["is_project"] for each in self._all())
        parsed, pids, rests = Parsed(), dict[str, int](), []
        for each in self.of("settings"):
            is_wanted = each["is_main_rank"] and each["is_project"] == has_script
            if is_wanted and pids.setdefault(each["main"], each["pid"]) == each["pid"]:
                prefix = "" if each["main"] == next(iter(pids)) else f"{Path(each['main']).stem}."
                values = {**each.get("choices", {}), **dict(leaves_of(each["values"]))}
                parsed.values |= {prefix + name: value for name, value in values.items()}
                parsed.typed += [prefix + name for name in each["typed"]]
                parsed.flags |= {} if prefix else each.get("flags", {})
                rests += [typed_settings(each["rest"])] if "rest" in each and not prefix else []
        # What every parser left over, the script reads by itself, as with `OmegaConf.from_cli`.
        for name, value in rests[0].items() if rests else ():
            if name not in parsed.values and all(name in each for each in rests):
                parsed.values[name] = value
                parsed.typed.append(name)
        return parsed

    def _all(self) -> list[Event]:
        return [each for events in list(self._by_kind.values()) for each in events]

    def _add(self, event: Event) -> None:
        if event["kind"] == "accessed":
            self.accesses.append(Access(*event["access"]))
            return
        self._by_kind.setdefault(event["kind"], []).append(event)
        self.count += 1
        if self._listener and event["kind"] == "settings":
            self._listener(event["values"])
