"""ShareGPT's conversations as requests to a chat model."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, dropwhile, groupby
from operator import itemgetter
from typing import Any

from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.scheme import AnnotatedSample, Sample

_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "bing", "bard", "model"), "assistant"),
}


def conversation_in(entry: Mapping[str, Any]) -> AnnotatedSample | None:
    """Returns the first request of a conversation, or None if the user says nothing in it."""
    if not isinstance(entry["conversations"], list):
        raise ValueError('"conversations" must be a list of turns')
    said = list(map(_turn, entry["conversations"]))
    system = [words for role, words in said if role == "system"] or [entry.get("system") or ""]
    # A conversation that was split to fit a context may begin with a reply.
    spoken = dropwhile(lambda turn: turn[0] != "user", (one for one in said if one[0] != "system"))
    turns = ["\n\n".join(words for _, words in run) for _, run in groupby(spoken, itemgetter(0))]
    if not turns:
        return None
    messages = [{"role": "system", "content": "\n\n".join(map(str, system))}] * any(system)
    sample = AnnotatedSample(messages=[*messages, {"role": "user", "content": turns[0]}])
    sample.later_turns = list(zip(turns[1::2], turns[2::2], strict=False))
    return sample


def _turn(turn: Any) -> tuple[str, str]:
    fields = turn if isinstance(turn, dict) else {}
    speaker, words = (
        fields.get(a, fields.get(b)) for a, b in (("from", "role"), ("value", "content"))
    )
    if not (isinstance(speaker, str) and isinstance(words, str)):
        raise ValueError(f'a turn looks like {{"from": "human", "value": "..."}}, not {turn!r:.80}')
    if speaker.lower() not in _ROLES:
        raise ValueError(f"a turn is from {speaker!r:.40}; it must be human, gpt or system")
    return _ROLES[speaker.lower()], words


def each_turn(conversations: Sequence[AnnotatedSample]) -> Sequence[Sample]:
    """Returns every turn as a sample, whose history has the replies as the file has them."""
    starts = [0, *accumulate(1 + len(one.later_turns) for one in conversations)]

    def sample(index: int) -> Sample:
        turn = conversations[number := bisect_right(starts, index) - 1]
        for _ in range(index - starts[number]):
            turn = turn.next_turn(turn.later_turns[0][0])
        turn.later_turns = ()
        return turn

    return LazySequence(starts[-1], sample)
