"""The task's declaration."""

from pathlib import Path

from runner import Metric, Output, Table, Task, hookimpl
from runner_tasks.cv_augment.settings import Settings
from runner_tasks.datasets.settings import COUNTS, HOSTS


def _demo(folder: Path) -> dict[str, object]:
    from runner_tasks.imaging.scenes import draw_class_folders  # listing tasks needn't load Pillow

    draw_class_folders(folder / "photos", each=8)
    return {"data.in": folder / "photos", "mean": [104, 117, 124], "batch_size": 8}


@hookimpl
def runner_tasks() -> list[Task]:
    return [
        Task(
            "cv_augment",
            "runner_tasks.cv_augment.task:augment",
            Settings,
            summary="Crop, mirror and normalise images into batches that numpy can memory-map.",
            devices={"cpu"},
            outputs={
                "batches": Output("batches/", "Each batch's images, labels and masks, as .npy."),
                "samples": Output(
                    "samples.jsonl", "Each sample's source, label, crop, flip and objects."
                ),
                "classes": Output("classes.json", "The label of each class that has a name."),
                "counts": COUNTS,
                "rejected": Output(
                    "rejected.jsonl",
                    "Each image that was left out, with the reason.",
                    show=[Table(count_by="reason")],
                ),
                "preview": Output("preview.jpg", "The first samples, with their labels."),
                "hosts": HOSTS,
            },
            metrics={
                "images_per_s": Metric("images / s", better="higher", headline=True),
                "read": Metric("images read"),
                "written": Metric("samples written", headline=True),
                "unreadable": Metric("images unreadable", better="lower"),
            },
            deterministic=True,
            check="runner_tasks.cv_augment.task:check",
            demo=_demo,
            presets=["runner_conf.imagenet"],
        )
    ]
