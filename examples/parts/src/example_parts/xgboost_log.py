"""Reads XGBoost's lines, such as `[7]  train-rmse:0.31  eval-rmse:0.42`, as curves."""

import re
from collections.abc import Iterator

from runner import CurveReader


class XgboostLog(CurveReader):
    def read_line(self, line: str) -> Iterator[tuple[str, int, float]]:
        if boosting_round := re.match(r"\[(\d+)\]\s", line):
            for data, metric, value in re.findall(r"(\w+)-(\S+):(-?\d+\.\d+)", line):
                yield f"{data}/{metric}", int(boosting_round[1]), float(value)
