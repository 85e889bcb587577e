"""Declares serving_check."""

from runner import Chart, Metric, Output, Table, Task, hookimpl
from runner_tasks.serving.settings import SERVER_OUTPUTS, devices
from runner_tasks.serving_check.settings import Settings


@hookimpl
def runner_tasks() -> list[Task]:
    table = Table(columns=("name", "status", "evidence"), rows="checks")
    errors = Chart("ratio", ["within", "over"], "error ÷ tolerance", "rows", kind="bar", log_x=True)
    return [
        Task(
            "serving_check",
            "runner_tasks.serving_check.task:check_server",
            Settings,
            summary="Prove that a model server starts, answers correctly and stops.",
            devices=devices,
            live=True,
            outputs={
                "checks": Output("checks.json", "Each check with its evidence.", show=[table]),
                "junit": Output("junit.xml", "The same checks, for a CI system."),
                "differences": Output(
                    "differences.jsonl",
                    "Each row's worst error, as a multiple of the tolerance. Above 1 it is wrong.",
                    optional=True,
                    show=[errors],
                ),
                "answers": Output(
                    "answers.jsonl",
                    "The first endpoint's answers, for `truth.file`.",
                    optional=True,
                ),
                **SERVER_OUTPUTS,
            },
            metrics={
                "failed": Metric("checks failed", better="lower", headline=True),
                "passed": Metric("checks passed", headline=True),
                "skipped": Metric("checks skipped"),
                "max_abs_error": Metric("largest error", better="lower", headline=True),
                "top1": Metric("share of rows with the truth's top-1", better="higher"),
                "accuracy": Metric("share of samples that get their label", better="higher"),
                "min_cosine": Metric("least cosine of a row with its truth", better="higher"),
                "startup_s": Metric("start-up (s)", better="lower"),
            },
            check="runner_tasks.serving_check.task:preflight",
            demo="runner_tasks.serving_check.demo:samples",
            presets=["runner_conf.service"],
        )
    ]
