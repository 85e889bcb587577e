"""Reads back what a run of wds_resize wrote, with webdataset."""

import json

import webdataset


def shards(record):
    return sorted((record.path / "shards").glob("*.tar"))


def stored(*paths):
    samples = webdataset.WebDataset([str(path) for path in paths], shardshuffle=False)
    return {s["__key__"]: {k: v for k, v in s.items() if not k.startswith("__")} for s in samples}


def rows(record, name):
    return [json.loads(line) for line in (record.path / name).read_text().splitlines()]


def rejected(record):
    return rows(record, "rejected.jsonl")


def log(record):
    return (record.path / "run.log").read_text()
