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
            summary="Convert LEAF's FEMNIST files into arrays that a round reads at once.",
            devices={"cpu"},
            outputs={
                "arrays": Output("arrays/", "Pixels and labels of each LEAF file, as .npy."),
                "index": Output("index.json", "Which rows of the arrays are which writer's."),
                "stats": Output(
                    "stats.json",
                    "Samples for each trainer, writer and class.",
                    show=[_samples_by("trainer", "trainers"), _samples_by("character", "classes")],
                ),
                "preview": Output("preview.png", "Some writers' characters with their labels."),
                "rounds": Output("rounds/", "With trainer_id, one .npz a round.", optional=True),
            },
            metrics={
                "train_samples": Metric("training samples", headline=True),
                "test_samples": Metric("test samples"),
                "writers": Metric("writers", headline=True),
                "trainers": Metric("trainers"),
            },
            deterministic=True,
            check="runner_tasks.femnist_reader.task:check",
            demo="runner_tasks.femnist_reader.demo:samples",
        )
    ]
