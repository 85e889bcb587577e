"""serving_check: get the truth, start the server, check its answers, stop it, give the verdict."""

from runner import Failed, Refused, Run
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.service import check_service, load_service
from runner_tasks.serving.transports.tcp import allow_sockets
from runner_tasks.serving.truth.sources import check_truth
from runner_tasks.serving_check.checklist import Checklist
from runner_tasks.serving_check.settings import Settings
from runner_tasks.serving_check.suite import Suite


def preflight(settings: Settings) -> None:
    _allow_connections(settings)
    if service := check_service(settings):
        for target in service.targets:
            # Only its server's metadata tells whether a KServe model takes batches.
            batched = target.batched and (service.conf or not target.scheme.metadata)
            size = max(settings.batch_sizes) if batched else 1
            target.encode(batch_at(service.samples, 0, size))
    check_truth(settings, service)


def _allow_connections(settings: Settings) -> None:
    needed = settings.concurrency * len(settings.endpoints)
    if (room := allow_sockets(needed)) < needed:
        raise Refused(
            f"concurrency={settings.concurrency} needs {needed:,} connections, but the hard limit "
            f"on open files (ulimit -n) allows {room:,}; raise that, or lower concurrency"
        )


def check_server(settings: Settings, run: Run) -> dict[str, float]:
    _allow_connections(settings)
    checks = Checklist(run, settings.strict)
    suite = Suite(settings, load_service(settings), run, checks)
    try:
        if checks.attempt("truth", suite.find_truth):
            if settings.server.command:
                suite.check_own_server()
            else:
                suite.check_running_server()
    # Passes and skips alone would read as a success to whoever sees only junit.xml.
    except KeyboardInterrupt:
        checks.add("completed", "failed", "the run was interrupted")
    except Exception as error:
        run.log.debug("a check raised", exc_info=True)
        checks.add("completed", "failed", f"{error!r} (run.log has the traceback)")
    finally:
        suite.close()
    checks.skip_rest(suite.names(), "not reached")
    checks.write()
    if failed := checks.having("failed"):
        first = f"{failed[0].name}: {failed[0].evidence}"
        summary = f"{len(failed)} of {len(checks.checks)} checks failed; {first}"
        raise Failed(summary, metrics=checks.metrics())
    return checks.metrics()
