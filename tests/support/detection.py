"""Scenes with painted objects, written in each layout for detection, and found again by colour."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageFilter
from pycocotools import mask as coco_masks

from tests.support.pictures import encoded, write_files

NAMES = ["blue", "green", "red"]
COLOURS = [(0, 0, 255), (0, 255, 0), (255, 0, 0)]
COCO_IDS = [3, 17, 90]


@dataclass
class Scene:
    size: tuple[int, int]
    polygons: dict[int, list[int]]
    """For each class that is there, x, y, x, y, … of a shape that no other touches."""

    @classmethod
    def drawn(cls, rng, labels=(0, 1, 2)):
        width, height = size = (rng.randint(150, 260), rng.randint(150, 260))
        polygons = {}
        for label, cell in zip(labels, rng.sample(range(4), len(labels)), strict=True):
            left, top = cell % 2 * width // 2, cell // 2 * height // 2
            corners = [(0.05, 0.05), (0.65, 0.05), (0.65, 0.65), (0.05, 0.65)]
            polygons[label] = [
                int(start + (share + rng.uniform(0, 0.3)) * side / 2)
                for corner in corners
                for start, share, side in zip((left, top), corner, size, strict=True)
            ]
        return cls(size, polygons)

    def box(self, label):
        xs, ys = self.polygons[label][::2], self.polygons[label][1::2]
        return [min(xs), min(ys), max(xs), max(ys)]

    def rle(self, label):
        [rle] = coco_masks.frPyObjects([self.polygons[label]], self.size[1], self.size[0])
        return {"size": rle["size"], "counts": rle["counts"].decode()}

    def ids(self):
        masks = (coco_masks.decode(self.rle(label)) * (label + 1) for label in self.polygons)
        return sum(masks, np.zeros(self.size[::-1], np.uint8))

    def image(self, orientation=1, kind="PNG"):
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        pixels = np.array([(0, 0, 0), *COLOURS], np.uint8)[self.ids()]
        return encoded(Image.fromarray(pixels), kind, exif=exif)

    def mask(self):
        (mask := Image.fromarray(self.ids())).putpalette([0, 0, 0, 9, 9, 9] * 2)
        return encoded(mask, "PNG")


def painted(rgb, label):
    """Where a class's colour is."""
    return np.asarray(rgb)[..., 2 - label] > 127


def extent(mask):
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]


def rasterised(segmentation, height, width):
    """By pycocotools."""
    if isinstance(segmentation, list):
        segmentation = coco_masks.merge(coco_masks.frPyObjects(segmentation, height, width))
    return coco_masks.decode(segmentation).astype(bool)


def agree(one, other, slack=1):
    """Whether two masks differ only within `slack` pixels of their outlines."""

    def grown(mask):
        image = Image.fromarray(mask.astype(np.uint8))
        return np.asarray(image.filter(ImageFilter.MaxFilter(2 * slack + 1))).astype(bool)

    outline = (grown(one) & grown(~one)) | (grown(other) & grown(~other))
    return not (one != other)[~outline].any()


def coco(scenes, segmentation="polygons"):
    """`scenes` maps file names to scenes."""
    images, annotations = [], []
    for number, (name, scene) in enumerate(scenes.items(), 100):
        images.append(
            {"id": number, "file_name": name, "width": scene.size[0], "height": scene.size[1]}
        )
        for label, polygon in scene.polygons.items():
            rle = scene.rle(label)
            x0, y0, x1, y1 = scene.box(label)
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": COCO_IDS[label],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "segmentation": [polygon] if segmentation == "polygons" else rle,
                    "area": int(coco_masks.area(rle)),
                    "iscrowd": int(segmentation != "polygons"),
                }
            )
    categories = [{"id": id, "name": name} for id, name in zip(COCO_IDS, NAMES, strict=True)]
    return {"images": images, "annotations": annotations, "categories": categories[::-1]}


def yolo(scene, polygons=False):
    lines = []
    for label, polygon in scene.polygons.items():
        x0, y0, x1, y1 = scene.box(label)
        pixels = polygon if polygons else [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
        shares = (f"{value / scene.size[at % 2]:.6f}" for at, value in enumerate(pixels))
        lines.append(f"{label} {' '.join(shares)}\n")
    return "".join(lines).encode()


def voc(scene):
    objects = ""
    for label in scene.polygons:
        x0, y0, x1, y1 = scene.box(label)
        box = f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        part = "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part>"
        objects += f"<object>{part}<name>{NAMES[label]}</name><bndbox>{box}</bndbox></object>\n"
    size = "<size><width>{}</width><height>{}</height></size>".format(*scene.size)
    return f'<?xml version="1.0"?>\n<annotation>\n{size}\n{objects}</annotation>\n'.encode()


def write_detection_layouts(root, splits, resave=lambda text: text):
    """`splits` maps each split to its scenes by name. Returns each layout's source."""
    names = f"names: {NAMES}\n".encode()
    texts = {
        "ultralytics/data.yaml": b"path: ../elsewhere\ntrain: images/train\nval: images/val\n"
        + names,
        "exported/data.yaml": b"train: ../train/images\nval: ../valid/images\n" + names,
        "darknet/classes.txt": "\n".join(NAMES).encode(),
    }
    files = {}
    for split, scenes in splits.items():
        other = split.replace("val", "valid")
        named = {f"{name}.png": scene for name, scene in scenes.items()}
        texts[f"coco/annotations/instances_{split}2017.json"] = json.dumps(
            coco(named), indent=1
        ).encode()
        texts[f"roboflow/{other}/_annotations.coco.json"] = json.dumps(coco(named, "rle")).encode()
        texts[f"voc/ImageSets/Main/{split}.txt"] = "\n".join(scenes).encode()
        for name, scene in scenes.items():
            folders = [f"coco/{split}2017", f"roboflow/{other}", f"ultralytics/images/{split}"]
            folders += [f"exported/{other}/images", f"darknet/{split}", "voc/JPEGImages"]
            files |= dict.fromkeys((f"{each}/{name}.png" for each in folders), scene.image())
            files[f"voc/SegmentationClass/{name}.png"] = scene.mask()
            texts[f"voc/Annotations/{name}.xml"] = voc(scene)
            texts[f"ultralytics/labels/{split}/{name}.txt"] = yolo(scene)
            texts[f"exported/{other}/labels/{name}.txt"] = yolo(scene, polygons=True)
            texts[f"darknet/{split}/{name}.txt"] = yolo(scene)
    write_files(root, files | {name: resave(text) for name, text in texts.items()})
    return {path.name: path for path in root.iterdir()}
