"""Sends every sample, and holds every row that comes back against the truth."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.samples import batch_at
from runner_tasks.serving.scheme import Outputs, Sample
from runner_tasks.serving.service import Target
from runner_tasks.serving_check.compare import Mismatch, check_form, error_of
from runner_tasks.serving_check.truth import Rows

Reply = tuple[int, Outputs]
"""Where a batch starts in the data set, and the answer to it."""


@dataclass
class Comparison:
    """Keeps the largest error of the whole run."""

    samples: int
    tolerance: float
    truth: Rows = ()
    largest: float | None = None

    def evidence(self, replies: Iterable[Reply]) -> str:
        """Raises Failed if any row is wrong, naming the first."""
        rows, wrong, first = 0, set[int](), ""
        errors: dict[str, float | None] = {}
        for start, outputs in replies:
            for name, values in outputs.items():
                for index, row in enumerate(values, start):
                    sample = index % self.samples
                    try:
                        error = self._error(name, row, sample)
                    except Mismatch as mismatch:
                        error = mismatch.error
                        wrong.add(rows + index - start)
                        first = first or f"{name!r} of sample {sample + 1} {mismatch}"
                    errors[name] = _larger(errors.get(name), error)
                    self.largest = _larger(self.largest, error)
            rows += max(map(len, outputs.values()))
        if wrong:
            raise Failed(f"{first} ({len(wrong)} of {rows} rows)")
        found = [
            f"{name} finite, not compared"
            if error is None
            else f"{name} off by at most {error:.3g}"
            for name, error in errors.items()
        ]
        return f"{rows} {'row' if rows == 1 else 'rows'}; {'; '.join(found)}"

    def _error(self, name: str, row: object, sample: int) -> float | None:
        if self.truth and name in self.truth[sample]:
            return error_of(row, self.truth[sample][name], self.tolerance)
        check_form(row)
        return None


def _larger(one: float | None, other: float | None) -> float | None:
    return max((error for error in (one, other) if error is not None), default=None)


def replies_of(
    client: Client,
    target: Target,
    samples: Sequence[Sample],
    size: int,
    update: Callable[[float], None],
) -> Iterator[Reply]:
    for start in range(0, len(samples), size):
        update(start)
        try:
            yield start, client.predict(target, batch_at(samples, start, size), start)
        except Fault as fault:
            raise failure(fault, start) from None


def failure(fault: Fault, start: int) -> Failed:
    return Failed(
        f"{fault} (in the batch that starts at sample {start + 1})" if start else str(fault)
    )
