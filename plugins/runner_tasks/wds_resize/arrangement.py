"""Decides which second passes the resized shards need, runs them, and publishes the result."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from runner import Done, Failed, File, Run
from runner_tasks.datasets.dataset import Outline
from runner_tasks.datasets.labels import Tag
from runner_tasks.shards.writer import shard_name, write_indexes
from runner_tasks.wds_resize import repack
from runner_tasks.wds_resize.first_pass import Units
from runner_tasks.wds_resize.settings import Shards
from runner_tasks.wds_resize.units import TAGS, Resized, provisional, tags_in

_NO_SPLIT = "no_split"


def final_tag(outline: Outline, done: Done[Resized], tag: Tag) -> Tag | None:
    return outline.resolve(done.unit, tag) if done.unit else tag


def sort_out(
    units: Units, outline: Outline, dropped: Mapping[int, Collection[int]], keys: Shards, run: Run
) -> tuple[dict[str, Units], Counter[Tag]]:
    """Returns the units of each folder of shards, and the samples of each tag.

    A unit is rewritten if its labels weren't final, or only some of its samples go into a folder.
    """
    counts, plan = Counter[Tag](), list[tuple[str, Done[Resized] | repack.Relabel]]()
    for number, done in enumerate(units):
        tags, left_out = tags_in(done.folder), tuple(sorted(dropped.get(number, ())))
        written = Counter(tags) - Counter(tags[place] for place in left_out)
        folders: dict[str, dict[Tag, Tag]] = {}
        for tag, count in written.items():
            if new := final_tag(outline, done, tag):
                counts[new] += count
                folders.setdefault(_folder(new.split) if keys.by_split else "", {})[tag] = new
        shards = tuple(done.file(shard.name) for shard in done.value.shards)
        for folder, resolved in folders.items():
            is_final = not left_out and all(
                resolved.get(tag) == provisional(tag) for tag in written
            )
            relabel = repack.Relabel(shards, done.file(TAGS), resolved, left_out)
            plan.append((folder, done if is_final else relabel))
    pending = [step for _, step in plan if isinstance(step, repack.Relabel)]
    results = run.map(repack.relabelling, pending, max_samples=keys.max_samples) if pending else []
    redone, by_folder = iter(_all(results, len(pending))), dict[str, Units]()
    for folder, step in plan:
        by_folder.setdefault(folder, []).append(step if isinstance(step, Done) else next(redone))
    return by_folder, counts


def reorder(units: Units, keys: Shards, run: Run) -> Units:
    shards, size = repack.pieces_of(units), keys.max_samples
    if keys.shuffle:
        total = sum(shard.stop for shard in shards)
        places = [range(start, min(start + size, total)) for start in range(0, total, size)]
        shuffled = run.map(
            repack.shuffling, places, shards=shards, seed=run.seed, renumber=keys.repack
        )
        return _all(shuffled, len(places))
    if keys.repack:
        packs = list(repack.packs(shards, size))
        return _all(run.map(repack.repacking, packs), len(packs))
    return units


def publish(units: Units, folder: Path) -> list[File]:
    """Numbers the shards and gives them their indexes. Returns them as the units hold them."""
    made = [(done, shard) for done in units for shard in done.value.shards]
    numbered = [replace(shard, name=shard_name(n)) for n, (_, shard) in enumerate(made)]
    folder.mkdir(exist_ok=True)
    for (done, shard), final in zip(made, numbered, strict=True):
        done.link(shard.name, folder / final.name)
    write_indexes(numbered, folder)
    return [done.file(shard.name) for done, shard in made]


def _folder(split: str | None) -> str:
    """A split's name may come from a table, so it is made one plain folder."""
    return (
        quote(split.lower(), safe="", errors="replace").replace(".", "%2E") if split else _NO_SPLIT
    )


def _all(results: Iterable[Done[Resized]], expected: int) -> Units:
    if len(units := list(results)) < expected:
        raise Failed("the resized shards couldn't be rewritten; run the command again")
    return units
