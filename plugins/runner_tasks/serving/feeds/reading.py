"""What the endpoints and the load ask of a feed."""

from dataclasses import dataclass

CHECKED_PROMPTS = 16
"""How many prompts `data.prompt_words` makes where answers are compared."""


@dataclass(frozen=True)
class Reading:
    typed: bool = True
    """Whether all samples must have the same inputs."""
    generates: bool = False
    """Whether they go to a language model."""
    uploads: bool = False
    """Whether a file of any kind is a sample."""
    labels: bool = False
    seed: int = 0
    prompts: int = CHECKED_PROMPTS
    """How many different prompts are wanted, where they are made here."""
    prompt_seed: int | None = None
    """Takes the place of `seed` for their words, but not for their lengths."""
    fresh: bool = False
    """Whether the feed's own prompts get a new first word."""
    live_history: bool = False
    """Whether the sender continues conversations. Otherwise each turn is a sample."""
    timestamp_unit: float | None = None
    """For a trace, the seconds in a unit of its timestamps."""
