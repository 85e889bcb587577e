"""Writes datasets with other libraries, and reads them with ours."""

import json

import pyarrow
import pyarrow.parquet

from runner import Input
from runner_tasks.datasets.index import Indexer, Wanted
from runner_tasks.datasets.layouts import open_dataset
from runner_tasks.datasets.refs import read
from tests.support.pictures import write_files, write_tar


def indexed(source, fields=(), masks=(), **keys):
    return Indexer(
        open_dataset(Input(source), beside=masks, **keys), Wanted(fields, masks, objects=True)
    ).build()


def labels(source, **keys):
    """Each image's label, by its bytes."""
    index = indexed(source, **keys)
    return {read(item.image): item.label for item in index}


def write_parquet(path, rows, classes=None, **options):
    """`classes` names the values of `label`, as Hugging Face's `datasets` records them."""
    table = pyarrow.Table.from_pylist(rows)
    if classes:
        features = {"image": {"_type": "Image"}, "label": {"names": classes, "_type": "ClassLabel"}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path, **options)
    return path


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_layouts(root, samples):
    """Writes `(split, class, image)` in each layout, and returns each one's source."""
    files = {f"{split}/{name}/{n}.jpg": data for n, (split, name, data) in enumerate(samples)}
    rows = [{"path": p, "label": p.split("/")[1], "split": p.split("/")[0]} for p in files]
    classes = sorted({name for _, name, _ in samples})
    write_files(root / "folders", files)
    write_tar(root / "plain.tar", {f"pets/{path}": data for path, data in files.items()})
    for row in rows:
        row["path"] = f"folders/{row['path']}"
    table = "path,label,split\n" + "".join(",".join(row.values()) + "\n" for row in rows)
    write_files(root, {"table.csv": table.encode(), "table.jsonl": json_lines(rows)})
    write_parquet(root / "table.parquet", rows)
    for split in {split for split, _, _ in samples}:
        own = [(n, name, data) for n, (s, name, data) in enumerate(samples) if s == split]
        members = [
            member
            for n, name, data in own
            for member in ((f"{n}.jpg", data), (f"{n}.json", json_lines([{"label": name}])))
        ]
        write_tar(root / f"shards/pets-{split}-000.tar.gz", members, "w:gz")
        cells = [
            {"image": {"bytes": d, "path": None}, "label": classes.index(c)} for _, c, d in own
        ]
        write_parquet(
            root / f"hub/{split}-00000-of-00001.parquet", cells, classes, row_group_size=2
        )
        write_parquet(root / f"bytes/{split}.parquet", [{"jpg": d, "class": c} for _, c, d in own])
        write_files(root / "metadata" / split, {f"{n}.jpg": data for n, _, data in own})
        joined = json_lines({"file_name": f"{n}.jpg", "label": name} for n, name, _ in own)
        write_files(root / "metadata" / split, {"metadata.jsonl": joined})
    return {path.name: path for path in root.iterdir()}
