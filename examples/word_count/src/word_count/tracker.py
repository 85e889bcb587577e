"""A tracker: one line in `events.jsonl` under the outputs root as any run starts and ends."""

import json

from runner import Record, hookimpl


@hookimpl
def runner_run_started(record: Record) -> None:
    _track(record, settings={key: record.settings[key] for key in record.changed})


@hookimpl
def runner_run_finished(record: Record) -> None:
    _track(record, metrics=record.metrics)


def _track(record: Record, **facts: object) -> None:
    event = {"run": record.name, "status": record.status, **facts}
    with (record.path.parents[1] / "events.jsonl").open("a") as events:
        events.write(json.dumps(event) + "\n")
