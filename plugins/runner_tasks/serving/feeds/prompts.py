"""Made-up prompts for a language model, and what is added to a feed's own."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from runner import Refused
from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.scheme import TOKEN_LIMITS, AnnotatedSample, Sample

_WORDS = """time year people way day man thing woman life child world school state family student
group country problem hand part place case week company system program question work night point
home water room mother area money story fact month book eye job word business side kind head house
friend father power hour game line end law car city name team minute idea body back face level
office door health art war history party result change morning reason teacher air force river
find give tell ask seem feel try leave call keep begin help talk turn start show hear play run move
good new first last long great little old right big high small large next early young"""
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeiou"]
_MOST_WORDS = 4_000_000
_MOST_CHARACTERS = 32 * 2**20
_PROMPT_KEYS = ("system", "instructions", "messages", "prompt", "input")
"""In the order in which a model reads them."""

Lengths = int | Sequence[int]
"""One length, or the least and the most."""


def make_prompts(words: Lengths, most: int, seed: str, lengths_seed: int) -> Sequence[Sample]:
    """Returns up to `most` prompts. Each has its own first word, so no cached prefix fits it."""
    count = max(2, min(most, 2 * _MOST_WORDS // sum(_bounds(words))))
    first_word, vocabulary = _new_words(count, seed), _WORDS.split()

    def prompt(index: int) -> Sample:
        length = _length(words, f"words {lengths_seed} {index}")
        rest = random.Random(f"{seed} {index}").choices(vocabulary, k=length - 1)
        return {"prompt": " ".join([first_word(index), *rest])}

    return LazySequence(count, prompt)


def with_new_first_words(samples: Sequence[Sample], wanted: int, seed: str) -> Sequence[Sample]:
    """Puts a word of its own before each prompt, and goes round them for `wanted` in all."""
    count = max(len(samples), min(wanted, _MOST_CHARACTERS // len(str(samples[0]))))
    word = _new_words(count, seed)
    return LazySequence(count, lambda n: _starting_with(word(n), samples[n % len(samples)], n))


def with_shared_start(samples: Sequence[Sample], words: int, seed: str) -> Sequence[Sample]:
    start = make_prompts(words, 2, f"shared {seed}", 0)[0]["prompt"]
    return LazySequence(len(samples), lambda n: _starting_with(start, samples[n], n))


def with_output_tokens(samples: Sequence[Sample], tokens: Lengths, seed: int) -> Sequence[Sample]:
    def sample(index: int) -> Sample:
        limited = AnnotatedSample.of(samples[index])
        for key in [key for key in TOKEN_LIMITS if key in limited] or TOKEN_LIMITS[:1]:
            limited[key] = _length(tokens, f"tokens {seed} {index}")
        return limited

    return LazySequence(len(samples), sample)


def _bounds(lengths: Lengths) -> tuple[int, int]:
    return (lengths, lengths) if isinstance(lengths, int) else (lengths[0], lengths[-1])


def _length(lengths: Lengths, seed: str) -> int:
    least, most = _bounds(lengths)
    return least if least == most else random.Random(seed).randint(least, most)


def _new_words(count: int, seed: str) -> Callable[[int], str]:
    base = len(_SYLLABLES)
    numbers = random.Random(seed).sample(range(base**4), count)
    return lambda n: "".join(_SYLLABLES[numbers[n] // base**place % base] for place in range(4))


def _starting_with(words: str, sample: Sample, index: int) -> Sample:
    key = next((key for key in _PROMPT_KEYS if sample.get(key)), "")
    if (changed := _prefixed(words, sample.get(key))) is None:
        raise Refused(
            f"sample {index + 1} has no prompt in text, which data.fresh and data.shared_words need"
        )
    return AnnotatedSample.of(sample, **{key: changed})


def _prefixed(words: str, value: Any) -> Any:
    """Returns a prompt, messages or parts with the words before their first text, or None."""
    if isinstance(value, str):
        return f"{words} {value}"
    if isinstance(value, dict):
        for key in ("content", "text"):
            if (changed := _prefixed(words, value.get(key))) is not None:
                return {**value, key: changed}
    for place, item in enumerate(value if isinstance(value, list) else ()):
        if (changed := _prefixed(words, item)) is not None:
            # A text goes first, since a picture before it would be found in the cache.
            if isinstance(item, dict) and "text" in item and place:
                return [{**item, "text": words}, *value]
            return [*value[:place], changed, *value[place + 1 :]]
    return None
