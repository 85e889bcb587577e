"""Picks the reader for `data`, and cuts the samples into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from runner_tasks.serving.feeds.arrays import array_files, read_arrays
from runner_tasks.serving.feeds.images import read_images
from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.feeds.lines import check_same_inputs, read_feed, read_reviews
from runner_tasks.serving.feeds.prompts import make_prompts
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.settings import Data

T = TypeVar("T")


@dataclass(frozen=True)
class Feed:
    samples: Sequence[Sample]
    unnamed: bool = False
    """Whether its one input has only the name `data.field`, which a model's own may replace."""


def read_samples(data: Data, same_inputs: bool = True, prompts: int = 2, seed: str = "") -> Feed:
    """Returns the samples. `prompts` and `seed` are for those that `data.prompt_words` makes."""
    if data.prompt_words:
        return Feed(make_prompts(data.prompt_words, prompts, seed))
    if data.in_ is None:
        for number, sample in enumerate(data.samples if same_inputs else (), 1):
            check_same_inputs(sample, number, data.samples[0])
        return Feed(data.samples)
    if data.vocab:
        return Feed(read_reviews(data.in_, data.vocab))
    if files := array_files(data.in_):
        rows = read_arrays(files, data.field)
        return Feed(rows, unnamed=list(rows[0]) == [data.field])
    if (images := read_images(data.in_)) is not None:
        return Feed(LazySequence(len(images), lambda i: {data.field: images[i]}), unnamed=True)
    return Feed(read_feed(data.in_, same_inputs))


def batch_at(samples: Sequence[T], start: int, size: int) -> list[T]:
    """Returns consecutive samples, wrapping round."""
    once = [samples[(start + row) % len(samples)] for row in range(min(size, len(samples)))]
    return [once[row % len(once)] for row in range(size)]
