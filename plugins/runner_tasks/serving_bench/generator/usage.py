"""Turns where a stream's events lie, and when its bytes came, into the times of its tokens."""

from array import array
from bisect import bisect_left
from math import nan
from operator import sub

from runner_tasks.serving.scheme import Usage
from runner_tasks.serving.transports.body import TimedBody
from runner_tasks.serving_bench.generator.messages import UsageRow

_FASTEST_TOKEN_S = 1e-4
"""No model is faster than this, so tokens that come closer together were held back."""


class UsageLog:
    """What the replies of one tick add to an `EndpointReport`."""

    def __init__(self) -> None:
        self.rows, self.gaps = array("d"), array("d")

    def add(
        self, usage: Usage, body: bytes, due: float, came: float, asked: int, turn: int, reply: int
    ) -> None:
        """`asked` is how many tokens it was to have, and `reply` its place in the report."""
        ttft = tpot = longest = nan
        buffered, events, timed = False, len(usage.event_ends), usage.timed_tokens
        if usage.first_end:
            first, times = came, [came]
            if isinstance(body, TimedBody):
                first, arrivals, ends = body.time_of(usage.first_end), body.times, body.ends
                times = [arrivals[bisect_left(ends, end)] for end in usage.event_ends]
            ttft, span, steps = first - due, times[-1] - times[0], (timed or events) - 1
            buffered = span < _FASTEST_TOKEN_S * steps
            if steps > 0 and span and not buffered:
                self.gaps.extend(gaps := list(map(sub, times[1:], times)))
                tpot, longest = span / steps if timed else nan, max(gaps)
        given, made, cached = (nan if count is None else count for count in usage[:3])
        timed_tokens, short = nan if timed is None else timed, made < asked
        self.rows.extend(
            UsageRow(
                ttft,
                tpot,
                longest,
                given,
                made,
                cached,
                timed_tokens,
                events,
                buffered,
                short,
                turn,
                reply,
            )
        )
