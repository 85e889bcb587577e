"""The task's declaration."""

from pathlib import Path

from runner import Metric, Output, Table, Task, hookimpl
from runner_tasks.datasets.settings import COUNTS, HOSTS
from runner_tasks.wds_resize.settings import Settings


@hookimpl
def runner_tasks() -> list[Task]:
    return [
        Task(
            "wds_resize",
            "runner_tasks.wds_resize.task:resize",
            Settings,
            summary="Resize the images of a dataset into WebDataset shards.",
            devices={"cpu"},
            outputs={
                "shards": Output("shards/", "The shards, with a wids index and sizes.json."),
                "rejected": Output(
                    "rejected.jsonl",
                    "Each sample that was left out, with its source and the reason.",
                    show=[Table(count_by="reason")],
                ),
                "classes": Output("classes.json", "Each class name's `cls`.", optional=True),
                "counts": COUNTS,
                "preview": Output("preview.jpg", "The first samples written."),
                "duplicates": Output(
                    "duplicates.jsonl",
                    "Each sample that repeats another's picture.",
                    show=[
                        Table(
                            [
                                "kind",
                                "key",
                                "split",
                                "class",
                                "other_key",
                                "other_split",
                                "other_class",
                            ]
                        )
                    ],
                ),
                "pairs": Output("duplicates.jpg", "The first duplicates, in pairs.", optional=True),
                "hosts": HOSTS,
            },
            metrics={
                "images_per_s": Metric("images / s", better="higher", headline=True),
                "read": Metric("samples read"),
                "written": Metric("samples written", headline=True),
                "too_small": Metric("images too small"),
                "unreadable": Metric("samples unreadable", better="lower"),
                "duplicates": Metric("samples that repeat a picture", better="lower"),
                "leaked": Metric("repeats of another split's picture", better="lower"),
                "dropped": Metric("duplicates left out"),
                "objects": Metric("objects moved"),
            },
            deterministic=True,
            check="runner_tasks.wds_resize.task:check",
            demo="runner_tasks.wds_resize.plugin:demo",
        )
    ]


def demo(folder: Path) -> dict[str, object]:
    from runner_tasks.imaging.scenes import draw_class_folders  # every command loads this module

    draw_class_folders(folder / "photos", each=16)
    return {"data.in": folder / "photos", "shards.max_samples": 20}
