"""Cuts polygons to a box."""

from collections.abc import Sequence

from runner_tasks.imaging.geometry import Corners, Point


def clipped(points: list[Point], bounds: Corners) -> list[Point]:
    """Returns the part inside, by Sutherland and Hodgman. Pieces stay joined along the edge."""
    for side, limit in enumerate(bounds):
        axis, sign = side % 2, 1 if side < 2 else -1
        depths = [(point[axis] - limit) * sign for point in points]
        if min(depths, default=0) >= 0:
            continue
        inside: list[Point] = []
        for at, (x, y) in enumerate(points):
            if depths[at - 1] * depths[at] < 0:
                (x0, y0), share = points[at - 1], depths[at - 1] / (depths[at - 1] - depths[at])
                inside.append((x0 + (x - x0) * share, y0 + (y - y0) * share))
            if depths[at] >= 0:
                inside.append((x, y))
        points = inside
    return points


def area(points: Sequence[Point]) -> float:
    pairs = zip(points, [*points[1:], *points[:1]], strict=True)
    return abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairs)) / 2
