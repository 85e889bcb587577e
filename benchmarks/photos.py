"""What the image benchmarks share: their options, their photos, and shards of them."""

import argparse
import io
import subprocess
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import webdataset
from PIL import Image

from benchmarks.timing import DATA

DEFAULT = Path(__file__).resolve().parents[2] / "shared" / "data" / "photos"


def parser(work: Sequence[str]) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser()
    options.add_argument("--work", nargs="+", choices=work, default=work)
    options.add_argument("--photos", type=Path, default=DEFAULT, help="a folder of JPEGs")
    options.add_argument("--peers", default=sys.executable, help="a Python with the peers")
    options.add_argument("--rounds", type=int, default=3)
    return options


def has_peer(python: str, package: str) -> bool:
    found = not subprocess.run([python, "-c", f"import {package}"], capture_output=True).returncode
    if not found:
        print(f"{package} is left out: {python} can't import it (see --peers)")
    return found


def jpegs_in(folder: Path) -> list[Path]:
    paths = sorted(p.resolve() for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise SystemExit(f"no JPEGs in {folder}; give a folder of ImageNet photos with --photos")
    return paths


def camera_sized(paths: Sequence[Path], count: int = 20) -> list[bytes]:
    """3000×2000 JPEGs as a camera stores them: four photos to a frame, quality 90, 4:2:0."""
    photos, grain = cycle(paths), np.random.default_rng(0)
    frames = []
    for _ in range(count):
        frame = Image.new("RGB", (3000, 2000))
        for corner in ((0, 0), (1500, 0), (0, 1000), (1500, 1000)):
            frame.paste(Image.open(next(photos)).resize((1500, 1000)), corner)
        # Enlarged photos are smoother than real ones, and so would decode faster.
        noisy = np.asarray(frame) + grain.normal(0, 1.5, (2000, 3000, 1))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(
            stream := io.BytesIO(), "JPEG", quality=90
        )
        frames.append(stream.getvalue())
    return frames


def write_shards(name: str, images: Sequence[bytes], count: int, shards: int = 8) -> Path:
    """A folder of captioned shards, written by webdataset, that repeat `images`."""
    folder = DATA / name
    folder.mkdir(parents=True, exist_ok=True)
    pattern = str(folder / "%03d.tar")
    with webdataset.ShardWriter(pattern, maxcount=-(-count // shards), verbose=0) as writer:
        for number, image in enumerate(islice(cycle(images), count)):
            writer.write({"__key__": f"{number:08}", "jpg": image, "txt": f"photo {number}"})
    return folder
