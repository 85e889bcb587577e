"""Looks on a remote for a run that can stand for a step, and pulls it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import msgspec

from runner.errors import describe
from runner.pipelines.request import StepRequest, arguments_digest, is_on, program_digest
from runner.pipelines.step_key import StepKey
from runner.pipelines.steps import StepRunner
from runner.remotes.layout import Damaged, RunAddress
from runner.remotes.pull import Pull
from runner.remotes.remote import Remote
from runner.storage.pulled import files_not_pulled
from runner.storage.record import Record
from runner.storage.store import Store
from runner.terminal import echo, warn
from runner.traces.trace import Trace

_MOST_CANDIDATES = 100
"""Each costs two requests, and a step that is pushed every day has many."""


class RemoteSteps:
    """No fault of the remote fails a pipeline: it warns once, and the steps are computed."""

    def __init__(self, location: str, runner: StepRunner) -> None:
        self._location, self._runner = location, runner
        self._remote: Remote | None = None
        self._has_failed = False

    def find(self, request: StepRequest) -> RunAddress | None:
        """Returns the newest run there whose trace holds here."""
        if self._has_failed or request.pending or not is_on(request, "reuse"):
            return None
        with self._giving_up_on_a_fault():
            remote = self._open()
            steps = remote.steps(program_digest(request.step), arguments_digest(request))
            for step in islice(steps, _MOST_CANDIDATES):
                # One damaged run hides no other.
                with suppress(Damaged, ValueError, TypeError):
                    key = msgspec.convert(step.key, StepKey)
                    trace = Trace.parse(io.BytesIO(remote.document(step.trace, "its trace")))
                    run = remote.entry(step.address).stored(step.address)
                    if not (trace and isinstance(run, Record)):
                        continue
                    if self._runner.can_stand_for(request, run, key, trace) and self._lacks(run):
                        return step.address
        return None

    def pull(self, request: StepRequest) -> bool:
        """Says whether it has brought such a run into the root."""
        if not (address := self.find(request)):
            return False
        with self._giving_up_on_a_fault():
            echo(f"{request.step.name}: pulling {address.name} from {self._open().name}")
            tally = Pull(self._open(), self._runner.outputs, with_tags=False).run([address])
            for problem in tally.problems:
                warn(problem)
            return bool(tally.runs)
        return False

    def _lacks(self, run: Record) -> bool:
        """A run that is here already has been found wanting, and a pull wouldn't change it."""
        here = Store(self._runner.outputs, quiet=True).ids(run.task).get(run.id)
        return not here or bool(files_not_pulled(here))

    def _open(self) -> Remote:
        if not self._remote:
            self._remote = Remote(self._location)
            self._remote.check()
        return self._remote

    @contextmanager
    def _giving_up_on_a_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._has_failed = True
            warn(f"steps are computed without the remote, since {describe(error)}")
