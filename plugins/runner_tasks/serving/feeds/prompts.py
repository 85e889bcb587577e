"""Made-up prompts for a language model."""

import random
from collections.abc import Sequence

from runner_tasks.serving.feeds.lazy import LazySequence

_WORDS = """time year people way day man thing woman life child world school state family student
group country problem hand part place case week company system program question work night point
home water room mother area money story fact month book eye job word business side kind head house
friend father power hour game line end law car city name team minute idea body back face level
office door health art war history party result change morning reason teacher air force river
find give tell ask seem feel try leave call keep begin help talk turn start show hear play run move
good new first last long great little old right big high small large next early young"""
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeiou"]
_MOST_WORDS = 4_000_000


def make_prompts(words: int, most: int, seed: str) -> Sequence[dict[str, str]]:
    """Returns up to `most` prompts. Each has its own first word, so no cached prefix fits it."""
    count, vocabulary = max(2, min(most, _MOST_WORDS // words)), _WORDS.split()
    base = len(_SYLLABLES)
    numbers = random.Random(seed).sample(range(base**4), most)

    def prompt(index: int) -> dict[str, str]:
        first = "".join(_SYLLABLES[numbers[index] // base**place % base] for place in range(4))
        rest = random.Random(f"{seed} {index}").choices(vocabulary, k=words - 1)
        return {"prompt": " ".join([first, *rest])}

    return LazySequence(count, prompt)
