"""Samples for `runner demo`."""

from pathlib import Path

from runner_tasks.imaging.scenes import draw_class_folders


def samples(folder: Path) -> dict[str, object]:
    draw_class_folders(folder / "photos", each=8)
    return {"data.in": folder / "photos", "mean": [104, 117, 124], "batch_size": 8}
