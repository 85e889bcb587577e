"""Moves a sample's objects with its pixels: boxes, polygons, run-length masks and keypoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runner_tasks.imaging import boxes, polygons
from runner_tasks.imaging.formats import BAD_ANNOTATION, BadImage, Size
from runner_tasks.imaging.geometry import Corners, Geometry, Point
from runner_tasks.imaging.masks import check_size, decode_rle, encode_rle, move_ids

SHAPES = ("segmentation", "keypoints", "area")
"""What may lie beside a box and depends on the pixels."""
_SLACK = 1e-3
_FAR = 0.25

Columns = dict[str, Any]
"""`json.objects`: for each of `bbox`, `category` and the like, a list with each object's value."""


@dataclass(frozen=True)
class Objects:
    """A sample's objects as its source states them."""

    columns: Columns
    box_format: str
    size: Size | None = None
    """Of the image that they were drawn on, where the source tells it."""
    is_upright: bool = False
    """Whether they are known to have been drawn on the upright image."""

    def moved(self, geometry: Geometry) -> Columns:
        """Returns those that the result shows, in its pixels. Raises BadImage."""
        geometry = geometry.from_upright() if self.is_upright else geometry.for_size(self.size)
        if self.size:
            check_size("annotation", self.size, geometry)
        count = len(self.columns["bbox"])
        lists = {k: v for k, v in self.columns.items() if isinstance(v, list) and len(v) == count}
        if odd := [k for k in ("category", *SHAPES) if self.columns.get(k) and k not in lists]:
            raise BadImage(
                BAD_ANNOTATION, f"{odd[0]} should have a value for each of {count} boxes"
            )
        boxes.check_boxes(lists["bbox"], self.box_format)
        mover, kept = Mover(geometry, self.box_format, "xyxy"), []
        for values in zip(*lists.values(), strict=True):
            one = dict(zip(lists, values, strict=True))
            if mover.misses_image(one["bbox"]):
                raise BadImage(boxes.BAD_BOX, f"{one['bbox'][:4]} lies outside the image")
            moved, is_shown = mover.move(one, "bbox")
            kept += [moved] if is_shown else []
        return self.columns | {key: [one[key] for one in kept] for key in lists}

    def doubts(self, geometry: Geometry) -> Iterator[str]:
        """Yields what may be wrong though they could be moved. Each continues "samples"."""
        own = geometry.from_upright() if self.is_upright else geometry.for_size(self.size)
        size_tells = self.size and geometry.size != geometry.stored
        if own.orientation in range(2, 9) and self.columns["bbox"] and not size_tells:
            yield "have an EXIF orientation; their objects are taken to lie on the stored pixels"
        mover = Mover(own, self.box_format, "xyxy")
        if any(map(mover.overhangs_image, self.columns["bbox"])):
            yield f"have a box that reaches far out of the image, if it is {self.box_format}"
        if not all(_area(mover.corners(box)) for box in self.columns["bbox"]):
            yield "have a box without area, whose object is left out"


@dataclass(frozen=True)
class Mover:
    """Moves single objects. Their polygons and keypoints are in the units of their boxes."""

    geometry: Geometry
    source_format: str
    result_format: str

    def corners(self, box: list[float]) -> Corners:
        return boxes.corners(box, self.source_format, self.geometry.stored)

    def misses_image(self, box: list[float]) -> bool:
        (left, top, right, bottom), (width, height) = self.corners(box), self.geometry.stored
        return right < 0 or bottom < 0 or left > width or top > height

    def overhangs_image(self, box: list[float]) -> bool:
        (left, top, right, bottom), (width, height) = self.corners(box), self.geometry.stored
        return max(-left / width, -top / height, right / width - 1, bottom / height - 1) > _FAR

    def move(self, one: dict[str, Any], key: str) -> tuple[dict[str, Any], bool]:
        """Returns an object whose box is at `key`, and whether any of it is left to see."""
        left, top, right, bottom = self.corners(one[key])
        (x0, y0), (x1, y1) = self.geometry.move((left, right), (top, bottom))
        whole = (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
        box = (*self._inside(whole[:2]), *self._inside(whole[2:]))
        written = boxes.written(box, self.result_format, self.geometry.canvas)
        moved = one | {key: [*written, *one[key][4:]]}
        share = _area(box) / _area(whole) if _area(whole) else 0
        is_shown = min(box[2] - box[0], box[3] - box[1]) > _SLACK
        try:
            if shape := one.get("segmentation"):
                moved["segmentation"], share = self._segmentation(shape, share)
            if one.get("keypoints"):
                moved |= self._keypoints(one)
        except BadImage:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise BadImage(BAD_ANNOTATION, f"the object at {one[key][:4]}: {error}") from None
        if type(one.get("area")) in (int, float):
            moved["area"] = self._area(one["area"] * share)
        return moved, is_shown and share > 0

    def _segmentation(self, shape: Any, box_share: float) -> tuple[Any, float]:
        """Also returns how much of it is left. Where its box is whole, so is the object."""
        is_cut, geometry = box_share < 1 - _SLACK, self.geometry
        if isinstance(shape, dict):
            check_size("mask", (shape["size"][1], shape["size"][0]), geometry)
            mask = move_ids(before := decode_rle(shape), geometry)
            whole = int(before.sum()) * geometry.scale[0] * geometry.scale[1]
            share = min(1, int(mask.sum()) / whole) if is_cut and whole else box_share
            return encode_rle(mask), share
        rings = [shape] if (is_flat := boxes.are_numbers(shape)) else shape
        if not all(boxes.are_numbers(ring) and len(ring) % 2 == 0 for ring in rings) or all(
            len(ring) == 2 for ring in rings
        ):
            raise ValueError("a polygon should be a list of x, y, x, y, …")
        outlines = [self._points(ring[::2], ring[1::2]) for ring in rings]
        parts = [polygons.clipped(outline, geometry.bounds) for outline in outlines]
        areas = list(map(polygons.area, parts))
        kept = [self._flat(part) for part, area in zip(parts, areas, strict=True) if area > _SLACK]
        whole = sum(map(polygons.area, outlines)) if is_cut else 0
        left = sum(area for area in areas if area > _SLACK)
        return kept[0] if is_flat and kept else kept, left / whole if whole else box_share

    def _keypoints(self, one: dict[str, Any]) -> dict[str, Any]:
        """A point that isn't labelled, or is cut off, becomes 0, 0, 0, as in COCO."""
        flat = one["keypoints"]
        if not boxes.are_numbers(flat) or len(flat) % 3:
            raise ValueError("keypoints should be a list of x, y, visibility, …")
        points = [
            [*self._flat([point]), seen] if seen and self._is_inside(point) else [0, 0, 0]
            for point, seen in zip(self._points(flat[::3], flat[1::3]), flat[2::3], strict=True)
        ]
        if self.geometry.flip and one.get("flip_idx"):  # a mirrored left hand is a right hand
            points = [points[other] for other, _ in zip(one["flip_idx"], points, strict=True)]
        moved: dict[str, Any] = {"keypoints": [value for point in points for value in point]}
        if "num_keypoints" in one:
            moved["num_keypoints"] = sum(point[2] > 0 for point in points)
        return moved

    def _points(self, xs: list[float], ys: list[float]) -> list[Point]:
        if boxes.is_normalised(self.source_format):
            if max([*xs, *ys], default=0) > boxes.MOST_NORMALISED:
                raise ValueError("its box is normalised, and its points are in pixels")
            width, height = self.geometry.stored
            xs, ys = [x * width for x in xs], [y * height for y in ys]
        return self.geometry.move(xs, ys)

    def _flat(self, points: list[Point]) -> list[float]:
        flat = [value for point in points for value in point]
        return boxes.in_units(flat, self.result_format, self.geometry.canvas)

    def _area(self, area: float) -> float:
        """Beside a normalised box, an area of at most 1 is a share of the image."""
        geometry, is_share = self.geometry, area <= 1 and boxes.is_normalised(self.source_format)
        area *= geometry.scale[0] * geometry.scale[1]
        if is_share:
            area *= geometry.size[0] * geometry.size[1]
            if boxes.is_normalised(self.result_format):
                return round(area / (geometry.canvas[0] * geometry.canvas[1]), 6)
        return round(area, 3)

    def _inside(self, point: Point) -> Point:
        left, top, right, bottom = self.geometry.bounds
        return min(max(point[0], left), right), min(max(point[1], top), bottom)

    def _is_inside(self, point: Point) -> bool:
        x, y = self._inside(point)
        return abs(x - point[0]) + abs(y - point[1]) < _SLACK


def _area(box: Corners) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
