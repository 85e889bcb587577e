"""Reasons to doubt that a measurement describes the server."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean, pstdev

from runner_tasks.serving_bench.generator.messages import TICKS_PER_S
from runner_tasks.serving_bench.measurement import Measurement

_FEWEST_WINDOWS = 3
_FEWEST_FOR_P99 = 100
_TOLERANCE = 0.1
_BUSY = 0.9
_FEW = 0.01
_MOST_TOKENS_IN_AN_EVENT = 1.2
_JITTER_MS = 1.0
"""What any machine's scheduler adds now and then."""


def instability(
    good: Sequence[int], latency_sums: Sequence[float], is_open: bool = False
) -> str | None:
    """Returns how the seconds disagree, if they do, given each tick's replies and latency."""
    width = min(TICKS_PER_S, len(good) // _FEWEST_WINDOWS)
    if not width:
        return "it was too short to tell; measure for some seconds"
    starts = range(0, len(good) - width + 1, width)
    counts = [sum(good[start : start + width]) for start in starts]
    sums = [sum(latency_sums[start : start + width]) for start in starts]
    per_s = TICKS_PER_S / width
    # Counts also differ by chance, and by the requests in flight at a window's edge.
    grain = sqrt(fmean(counts)) + fmean(sums) * per_s / 2
    if pstdev(counts) > _TOLERANCE * fmean(counts) + grain:
        low, high = min(counts) * per_s, max(counts) * per_s
        return f"the rate moved between {low:,.0f} and {high:,.0f} a second"
    means = [1000 * total / count for total, count in zip(sums, counts, strict=True) if count]
    if len(means) < _FEWEST_WINDOWS:
        return "too few replies came to tell; measure for longer"
    if pstdev(means) > _TOLERANCE * fmean(means) + is_open * _JITTER_MS:
        return f"the mean latency moved between {min(means):,.2f} and {max(means):,.2f} ms"
    return None


def instability_of(measured: Measurement) -> str | None:
    ticks = int(measured.sending_s * TICKS_PER_S + 1e-3)
    good, sums = measured.good_by_tick[:ticks], measured.latency_sum_by_tick[:ticks]
    return instability(good, sums, is_open=bool(len(measured.send_delays)))


def client_limits(measured: Measurement) -> Iterator[str]:
    """Yields the ways in which the client, and not the server, set the figures."""
    used, waited = measured.busiest
    if used + waited >= _BUSY:
        fix = "add workers" if used > 2 * waited else "give it a core of its own"
        yield (
            f"the client's CPU limits this result: a worker ran {used:.0%} of the time and "
            f"waited for a core {waited:.0%}. The server may be faster; {fix}"
        )
    late = measured.send_delays.percentile(99)
    if late > max(_JITTER_MS, _TOLERANCE * measured.latencies.percentile(99)):
        cause = "max_in_flight held them back" if measured.held_back else "the client fell behind"
        yield f"1% of the sends were {late:,.1f} ms late or more, which is in the latency: {cause}"


def caveats(measured: Measurement) -> Iterator[str]:
    if not measured.is_trace and (reason := instability_of(measured)):
        yield f"the result is not stable: {reason}"
    yield from client_limits(measured)
    if measured.good < _FEWEST_FOR_P99:
        yield (
            f"p99 is only the slowest of {measured.good} replies; it needs at least "
            f"{_FEWEST_FOR_P99}, and about {10 * _FEWEST_FOR_P99:,} to be steady"
        )
    overrun = measured.seconds - measured.sending_s
    if overrun > max(_TOLERANCE * measured.sending_s, 0.5) and sum(measured.busiest) < _BUSY:
        yield (
            f"the last reply came {overrun:.1f} s after the end, and the rate counts that time;"
            " the server is overloaded, or the run is short for its latency"
        )


def goodput_caveats(measured: Measurement) -> Iterator[str]:
    for name, count in measured.goodput.unknown.items():
        if count:
            effect = "there is no goodput" if count == measured.good else "they are no goodput"
            yield (
                f"{count:,} of {measured.good:,} replies have no {name} to hold against "
                f"goodput.{name}_ms, so {effect}"
            )


def token_caveats(measured: Measurement) -> Iterator[str]:
    """Yields doubts about a language model's tokens and their times."""
    tokens = measured.tokens
    of_all = f"of {tokens.replies:,} replies"
    if missing := tokens.uncounted("output_tokens"):
        yield (
            f"there are no token figures, since {missing:,} {of_all} had no `usage`, or only zeros "
            "in it; the server must count tokens, and honour stream_options.include_usage"
        )
    if tokens.buffered > _FEW * tokens.replies:
        yield (
            f"{tokens.buffered:,} {of_all} came all at once, so something buffers the stream: the "
            "server or a proxy. They have no tpot or itl, and their ttft is the whole reply's time"
        )
    if not missing and tokens.timed_tokens > _MOST_TOKENS_IN_AN_EVENT * tokens.timed_events:
        ratio = tokens.timed_tokens / tokens.timed_events
        yield (
            f"`usage` counts {ratio:.1f} tokens for each event. tpot is too low if the first "
            "event carries several, and up to that many times too low if tokens were never "
            "streamed, as hidden reasoning isn't; itl has the gaps between the events"
        )
    if tokens.short:
        yield (
            f"{tokens.short:,} {of_all} have fewer tokens than were asked for, so the load was "
            "lighter than meant; the server must get parameters.ignore_eos=true, and honour it"
        )


def cache_caveats(
    measured: Measurement, sent: int, distinct: int, on_purpose: bool
) -> Iterator[str]:
    """Yields signs of a prefix cache at work, if `sent` requests had `distinct` prompts."""
    totals = measured.tokens.totals()
    cached, given = totals.get("cached_tokens", 0), totals.get("input_tokens", 0)
    share = f"the server took {cached:,} of {given:,} input tokens from its cache" * bool(given)
    if sent > distinct:
        yield (
            f"the prompts repeat after {distinct:,} of {sent:,} requests, and a prefix cache makes "
            f"a repeated one look fast{f' ({share})' * bool(cached)}; send more different "
            "prompts, or with data.in add data.fresh=true"
        )
    elif share and cached > given / 2 and not on_purpose:
        yield f"{share}, which shortens the time to first token; send longer prompts or new ones"
