"""Gives a run of the user's own code the curves that are found in its logs."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING

from runner.curves.discovery import Candidate, Discovery
from runner.errors import describe
from runner.execution.recorder import Recorder
from runner.storage.record import HEARD
from runner.traces.observation import Observation

if TYPE_CHECKING:
    from runner.curves.follower import Follower


class FoundCurves:
    """It loads no reader until there is something to read, and no fault of it fails the run."""

    def __init__(self, recorder: Recorder, observation: Observation) -> None:
        self._recorder, self._observation = recorder, observation
        self._folder, earlier = recorder.open_files().path, recorder.origin.resumes
        self._discovery = Discovery(recorder.record.path, self._folder, earlier)
        self._inherited = set(earlier.found if earlier else ())
        self._follower: Follower | None = None
        recorder.change(found=sorted(self._inherited))

    def update(self) -> None:
        with self._never_failing():
            found = self._candidates(is_last=False)
            if follower := self._follower:
                follower.update(found)
                if (
                    names := sorted(self._inherited | follower.names)
                ) != self._recorder.record.found:
                    self._recorder.update(found=names)

    def finish(self, has_succeeded: bool) -> None:
        """Call it when the run's processes have ended."""
        with self._never_failing():
            found = self._candidates(is_last=True)
            with closing(self._follower) if self._follower else nullcontext() as follower:
                if follower:
                    for warning in follower.finish(found, has_succeeded):
                        self._recorder.warn(warning)
                    self._recorder.change(found=sorted(self._inherited | follower.names))
        shutil.rmtree(self._recorder.record.path / HEARD, ignore_errors=True)

    def _candidates(self, is_last: bool) -> list[Candidate]:
        with self._observation.tracer(is_current=False) as tracer:
            written = tracer.writes.take_opened()
        found = list(self._discovery.new(written, is_last))
        scrape = self._recorder.plan.configuration.run_settings.scrape
        if (found or scrape) and not self._follower:
            from runner.curves.follower import Follower

            patterns = [scrape] if isinstance(scrape, str) else scrape
            run = self._recorder.record
            self._follower = Follower(run, self._folder, tracer.started_ns, patterns)
        return found

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._recorder.warn(f"its curves may be incomplete: {describe(error)}")
