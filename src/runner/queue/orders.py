"""What a queued command's process is told, beside its words and its environment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Orders:
    directory: str
    alive: int
    """The descriptor that has the directory's lock."""
    queue: str
    number: int
    ticket: list[int]
    """The descriptors of its ticket."""
    gpus: float
    """How many one run of it asks for."""
    pins: dict[str, str]
    """What each path through `latest` or a tag meant when it was typed."""
