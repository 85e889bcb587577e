"""Declares femnist_reader."""

from runner import Chart, Metric, Output, Task, hookimpl

from .settings import Settings


def _samples_by(column: str, rows: str) -> Chart:
    return Chart(
        x=column, y=("train", "test"), x_label=column, y_label="samples", kind="bar", rows=rows
    )


@hookimpl
def runner_tasks() -> list[Task]:
    return [
        Task(
            "femnist_reader",
            "runner_tasks.femnist_reader.task:convert_femnist",
            Settings,
            summary="Convert FEMNIST into arrays, and deal its samples out to clients.",
            devices={"cpu"},
            outputs={
                "arrays": Output("arrays/", "Pixels and labels of each data file, as .npy."),
                "index": Output("index.json", "Which rows of the arrays are which writer's."),
                "clients": Output("clients/", "Which rows of the arrays are which client's."),
                "stats": Output(
                    "stats.json",
                    "Samples for each client, trainer, writer and class.",
                    show=[
                        _samples_by("client", "clients"),
                        _samples_by("trainer", "trainers"),
                        _samples_by("character", "classes"),
                    ],
                ),
                "classes": Output("classes.png", "Each client's training samples by class."),
                "preview": Output("preview.png", "Some writers' characters with their labels."),
                "rounds": Output("rounds/", "With trainer_id, one .npz a round.", optional=True),
            },
            metrics={
                "train_samples": Metric("training samples", headline=True),
                "test_samples": Metric("test samples"),
                "writers": Metric("writers", headline=True),
                "clients": Metric("clients"),
                "trainers": Metric("trainers"),
            },
            deterministic=True,
            check="runner_tasks.femnist_reader.task:check",
            demo="runner_tasks.femnist_reader.demo:samples",
        )
    ]
