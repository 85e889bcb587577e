import io
import tarfile

import pytest
from PIL import Image


@pytest.fixture
def png():
    """Makes a picture of one grey level, which resizing and cropping leave as it is."""

    def make(level):
        Image.new("RGB", (80, 80), (level,) * 3).save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()

    return make


@pytest.fixture
def resize(run_task):
    """Runs wds_resize, and returns its record and each sample's grey level and label."""

    def run(source, settings=None):
        keys = {"data.in": source, "image.format": "png", "image.size": 64, **(settings or {})}
        record, fields = run_task("wds_resize", keys), {"png": [], "cls": [], "json": []}
        assert record.status == "succeeded"
        for shard in sorted(record.path.glob("shards/*.tar")):
            with tarfile.open(shard) as tar:
                for member in tar:
                    fields[member.name.partition(".")[2]].append(tar.extractfile(member).read())
        levels = [Image.open(io.BytesIO(data)).getpixel((9, 9))[0] for data in fields["png"]]
        return record, list(zip(levels, map(int, fields["cls"]), strict=True))

    return run
