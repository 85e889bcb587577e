"""Draws a pipeline's steps as a graph, for the terminal and for pages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from markupsafe import Markup, escape

from runner.errors import Refused
from runner.reports.charts import shortened, text
from runner.storage.record import Record
from runner.terminal import format_duration, format_number

_BOX_WIDTH, _GAP, _LINE = 210, 14, 17
_MOST_METRICS = 3
# By whether a line goes on up, down, left and right.
_JOINTS = " ───│╭╮┬│╰╯┴│├┤┼"


@dataclass(frozen=True)
class _Step:
    name: str
    needs: list[str]
    depth: int
    status: str
    run: str
    timing: str
    metrics: list[str]


def step_rows(record: Record) -> list[list[str]]:
    """Returns a row for each step, which starts with its part of the graph, as in `git log`."""
    steps = _ordered(record)
    last_reader = {need: step.name for step in steps for need in step.needs}
    lanes: list[str | None] = []
    rows = []
    for step in steps:
        above = lanes
        lanes = [None if last_reader.get(each or "") == step.name else each for each in above]
        read = [index for index, each in enumerate(above) if each in step.needs]
        own = next((i for i in [*read, *range(len(lanes))] if lanes[i] is None), len(lanes))
        if own == len(lanes):
            above, lanes = [*above, None], [*lanes, None]
        first, last = min([own, *read]), max([own, *read])
        graph = ""
        for index, (up, down) in enumerate(zip(above, lanes, strict=True)):
            left, right = first < index <= last, first <= index < last
            joint = _JOINTS[8 * bool(up) + 4 * bool(down) + 2 * left + right]
            graph += "●" if index == own else "│" if up and index not in read else joint
            graph += "─" if right else " "
        lanes[own] = step.name if step.name in last_reader else None
        metrics = " ".join(step.metrics)
        rows.append([graph.rstrip(), step.name, step.status, step.timing, step.run, metrics])
    return rows


def step_graph(record: Record, url_of: Callable[[str], str] | None = None) -> Markup:
    """Returns an SVG with a box for each step, below those that it needs, that links to its run."""
    steps = _ordered(record)
    last_depth = {need: step.depth for step in steps for need in step.needs}
    layers: dict[int, list[_Step]] = {}
    for step in steps:
        layers.setdefault(step.depth, []).append(step)
    boxes: list[str] = []
    edges: list[str] = []
    exits: dict[str, tuple[float, float]] = {}
    top, widest = 1.0, 0.0
    for depth, layer in layers.items():
        height = _LINE * (3 + max(len(step.metrics) for step in layer)) + 12
        # An edge that skips a layer gets a narrow place in it, so it never runs behind a box.
        places: list[tuple[float, str, _Step | None]] = [
            (x, name, None) for name, (x, _) in exits.items() if last_depth.get(name, 0) > depth
        ]
        for step in layer:
            under = sum(exits[need][0] for need in step.needs) / max(len(step.needs), 1)
            places.append((under, step.name, step))
        widths = [_BOX_WIDTH + _GAP if step else _GAP for _, _, step in places]
        left, above, exits = -sum(widths) / 2, exits, {}
        widest = max(widest, sum(widths))
        for (_, name, box), width in sorted(
            zip(places, widths, strict=True), key=lambda p: p[0][0]
        ):
            x, left = left + width / 2, left + width
            exits[name] = (x, top + height)
            if box:
                drawn = "".join(_box(box, x, top, height))
                url = url_of and box.run and url_of(box.run)
                boxes.append(f'<a href="{escape(url)}">{drawn}</a>' if url else drawn)
                edges += [_edge(above[need], x, top, "m-4-7l4 7l4-7") for need in box.needs]
            else:
                edges.append(_edge(above[name], x, top, f"v{height}"))
        top += height + 36
    size = f'width="{widest}" viewBox="{-widest / 2} 0 {widest} {top - 35}"'
    style = f'style="min-width:{0.7 * widest:.0f}px"'
    return Markup(f'<svg class="steps" {size} {style}>{"".join([*edges, *boxes])}</svg>')


def _edge(start: tuple[float, float], x: float, y: float, ending: str) -> str:
    middle = (start[1] + y) / 2
    return (
        f'<path d="M{start[0]} {start[1]}C{start[0]} {middle} {x} {middle - 8} {x} {y}{ending}"/>'
    )


def _box(step: _Step, x: float, top: float, height: float) -> Iterator[str]:
    status = " · ".join(filter(None, [step.status, step.timing]))
    yield f'<g class="{escape(step.status)}"><title>{escape(step.name)}</title>'
    left = x - _BOX_WIDTH / 2
    yield f'<rect x="{left}" y="{top}" width="{_BOX_WIDTH}" height="{height}" rx="8"/>'
    for index, line in enumerate([step.name, status, step.run, *step.metrics]):
        yield text(x, top + 15 + index * _LINE, shortened(line, 30 if index else 22))
    yield "</g>"


def _ordered(record: Record) -> list[_Step]:
    """Returns the steps with those that they need before them."""
    needs = {
        name: [need for need in step["needs"] if need in record.steps]
        for name, step in record.steps.items()
    }
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:
        raise Refused(f"{record.path}/run.json is damaged: its steps form a cycle") from None
    steps: dict[str, _Step] = {}
    for name in order:
        facts = record.steps[name]
        took = "" if facts["seconds"] is None else format_duration(facts["seconds"])
        steps[name] = _Step(
            name=name,
            needs=needs[name],
            depth=max((steps[need].depth + 1 for need in needs[name]), default=0),
            status=facts["status"],
            run=facts["run"] or "",
            timing="reused" if facts["reused"] else took,
            metrics=[
                f"{metric.removeprefix(f'{name}.')}={format_number(value)}"
                for metric, value in (record.headlines | record.metrics).items()
                if metric.startswith(f"{name}.")
            ][:_MOST_METRICS],
        )
    return sorted(steps.values(), key=lambda step: step.depth)
