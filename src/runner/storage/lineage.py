"""How runs refer to each other: the runs that one came from, and a pipeline's steps."""

from runner.storage.record import Record

READS = "runner.reads"
"""The input that has the runs which the code read, though no value names them."""
BASELINES = ("baseline", "runner.baseline")


def sources_of(record: Record, with_baseline: bool = True, with_resumed: bool = True) -> list[str]:
    """Returns the names of the runs that `record` read, resumed, or has as its steps."""
    inputs = [each for key, each in record.inputs.items() if with_baseline or key not in BASELINES]
    names = [source["run"] for each in inputs for source in each["runs"]]
    resumed = record.resumed_from if with_resumed else None
    return list(dict.fromkeys(filter(None, [*names, resumed, *steps_of(record)])))


def steps_of(record: Record) -> list[str]:
    """Returns the names of the runs of a pipeline's steps."""
    return [step["run"] for step in record.steps.values() if step["run"]]
