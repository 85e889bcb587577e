"""Reads a run's verdict, and holds its three accounts against each other."""

import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROWS = [[0.5, 1.0], [2.0, -3.0], [4.25, 5.0], [-6.0, 7.5], [8.0, 9.0]]


def checks_of(run):
    """Each check's status and evidence, under its name without the endpoint."""
    folder = Path(getattr(run, "path", run))
    report = json.loads((folder / "checks.json").read_text())
    record = json.loads((folder / "run.json").read_text())
    checks = [(one["name"], one["status"], one["evidence"]) for one in report["checks"]]
    statuses = {"failure": "failed", "skipped": "skipped", "system-out": "passed"}
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    assert [(one.get("name"), statuses[one[0].tag], one[0].text) for one in cases] == checks
    counts = Counter(status for _, status, _ in checks)
    assert all(record["metrics"][status] == counts[status] for status in statuses.values())
    assert (report["verdict"] == "passed") == (record["status"] == "succeeded")
    assert (report["verdict"] == "passed") == (not counts["failed"])
    short = [name.rpartition(", ")[2] for name, _, _ in checks]
    names = short if len(set(short)) == len(short) else [name for name, _, _ in checks]
    return {name: check[1:] for name, check in zip(names, checks, strict=True)}


def having(status, run):
    return {name: evidence for name, (its, evidence) in checks_of(run).items() if its == status}


def failures(run):
    return having("failed", run)
