"""A server for the length of a `with`, and its logs among the run's outputs afterwards."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from runner import Run
from runner_tasks.serving.server.launch import launch_of
from runner_tasks.serving.server.logs import Log, LogFolder
from runner_tasks.serving.server.process import Server
from runner_tasks.serving.settings import ServerSettings


@dataclass(frozen=True)
class Hosted:
    server: Server
    streams: list[Log]
    folder: LogFolder

    def logs(self) -> list[Log]:
        return self.streams + self.folder.written(self.server.overwrote)


@contextmanager
def hosted(settings: ServerSettings, run: Run) -> Iterator[Hosted]:
    # The streams go straight into the run's directory, where they can be followed live.
    streams = {
        f"server_{name}": Log(f"server.{name}.log", run.path / f"server.{name}.log")
        for name in ("stdout", "stderr")
    }
    with launch_of(settings, run.device) as launch:
        folder = LogFolder(launch.folder, outputs=run.path.parent)
        run.log.debug("starting %s in %s", shlex.join(launch.words), launch.folder)
        server = Server(launch, *(log.path for log in streams.values()))
        try:
            yield Hosted(server, list(streams.values()), folder)
        finally:
            server.stop()
            for output, log in streams.items():
                log.copy(masked := run.output(output), run.mask)
                masked.replace(log.path)
            for log in folder.written(server.overwrote):
                log.copy(run.output("server_logs") / log.name, run.mask)
