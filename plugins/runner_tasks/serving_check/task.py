"""serving_check: get the truth, start the server, check its answers, stop it, give the verdict."""

from runner import Failed, Run
from runner_tasks.serving.service import check_service, is_local, load_service
from runner_tasks.serving_check.checklist import Checklist
from runner_tasks.serving_check.settings import Settings
from runner_tasks.serving_check.suite import Suite
from runner_tasks.serving_check.truth import model_files, model_folder, truth_from_file


def preflight(settings: Settings) -> None:
    service = check_service(settings, max(settings.batch_sizes))
    if settings.truth_model:
        model_files(model_folder(settings.truth_model, settings))
    if service and settings.truth.file and is_local(settings.truth.file):
        truth_from_file(settings.truth.file, len(service.samples), settings.fetch)


def check_server(settings: Settings, run: Run) -> dict[str, float]:
    checks = Checklist(run)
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
