"""Picks the reader for `data`, and cuts the samples into batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from runner import Input, Refused
from runner_tasks.serving.feeds.arrays import array_files, read_arrays
from runner_tasks.serving.feeds.attachments import files_to_upload, read_uploads
from runner_tasks.serving.feeds.images import has_images, index_images, labels_of, read_images
from runner_tasks.serving.feeds.lines import check_same_inputs, read_feed, read_reviews
from runner_tasks.serving.feeds.prompts import (
    make_prompts,
    with_new_first_words,
    with_output_tokens,
    with_shared_start,
)
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.settings import Data

T = TypeVar("T")


@dataclass(frozen=True)
class Feed:
    samples: Sequence[Sample]
    unnamed: bool = False
    """Whether its one input has only the name `data.field`, which a model's own may replace."""
    labels: Sequence[dict[str, Any]] = ()


def read_samples(data: Data, reading: Reading | None = None) -> Feed:
    reading = reading or Reading()
    seed = str(reading.seed if reading.prompt_seed is None else reading.prompt_seed)
    if data.prompt_words:
        feed = Feed(make_prompts(data.prompt_words, reading.prompts, seed, reading.seed))
    elif data.in_:
        feed = _read(data.in_, data, reading)
    else:
        for number, sample in enumerate(data.samples if reading.typed else (), 1):
            check_same_inputs(sample, number, data.samples[0])
        feed = Feed(data.samples)
    samples = feed.samples
    if reading.fresh and not data.prompt_words:
        samples = with_new_first_words(samples, reading.prompts, seed)
    if data.shared_words:
        samples = with_shared_start(samples, data.shared_words, seed)
    if data.output_tokens:
        if not reading.generates:
            raise Refused("data.output_tokens is only for an endpoint that generates text")
        samples = with_output_tokens(samples, data.output_tokens, reading.seed)
    return replace(feed, samples=samples)


def _read(source: Input, data: Data, reading: Reading) -> Feed:
    if reading.timestamp_unit:
        return Feed(read_feed(source, reading))
    if data.vocab:
        return Feed(read_reviews(source, data.vocab))
    if not (reading.labels or data.split):
        if reading.uploads and (files := files_to_upload(source)):
            return Feed(read_uploads(files, data.field), unnamed=True)
        if files := array_files(source):
            rows = read_arrays(files, data.field)
            return Feed(rows, unnamed=list(rows[0]) == [data.field])
        if not has_images(source):
            return Feed(read_feed(source, reading))
    index = index_images(source, data)
    labels = labels_of(index) if reading.labels else ()
    return Feed(read_images(index, data.field, reading.uploads), unnamed=True, labels=labels)


def batch_at(samples: Sequence[T], start: int, size: int) -> list[T]:
    """Returns consecutive samples, wrapping round."""
    once = [samples[(start + row) % len(samples)] for row in range(min(size, len(samples)))]
    return [once[row % len(once)] for row in range(size)]
