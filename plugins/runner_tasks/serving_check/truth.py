"""The right answer to each sample: from a file, or from the model itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner import Failed, Input, Refused
from runner_tasks.serving.samples import read_objects
from runner_tasks.serving.scheme import Signature
from runner_tasks.serving.server.launch import python_of, source_folder
from runner_tasks.serving.service import Service, read_conf
from runner_tasks.serving.tensors import stack_all
from runner_tasks.serving_check.compare import Mismatch, values_of
from runner_tasks.serving_check.interpreter import Script, plain
from runner_tasks.serving_check.settings import Settings

Rows = Sequence[dict[str, Any]]
"""For each sample, its row of every output that is checked."""


def truth_from_file(source: Input, samples: int, fetch: Sequence[str]) -> Rows:
    rows = read_objects(source)
    if len(rows) != samples:
        raise Refused(f"{source} has {len(rows)} lines for {samples} samples; give one for each")
    return _usable(rows, fetch, str(source))


def truth_from_model(folder: Path, service: Service, settings: Settings) -> Rows:
    """Predicts each sample alone, so that the truth can't share a fault in batching."""
    conf = folder / "serving_server_conf.prototxt"
    signature = read_conf(Input(conf)) if conf.exists() else service.conf or Signature()
    inputs = service.targets[0].typed_by(signature).model.inputs
    # Paddle's models take numbers; a pipeline's text row is those numbers written out.
    inputs = {k: replace(v, dtype="float32") if v.dtype == "str" else v for k, v in inputs.items()}
    try:
        feeds = [
            {tensor.variable.name: plain(tensor) for tensor in stack_all(inputs, [sample])}
            for sample in service.samples
        ]
    except ValueError as error:
        raise Failed(f"the model can't take these samples ({error}); use truth.file") from None
    job = {"model": [str(path) for path in model_files(folder)], "feeds": feeds}
    wait_s = settings.server.start_timeout + settings.timeout * len(feeds)
    answer = Script("infer", settings.server).answer(job, wait_s)
    if "rows" not in answer:
        raise Failed(
            f"{python_of(settings.server)} has no Paddle ({answer['no_paddle']}); "
            "give one that has as server.python, or use truth.file"
        )
    aliases = {one.name: one.alias for one in signature.outputs}
    rows = [
        {aliases.get(name, name): row for name, row in outputs.items()}
        for outputs in answer["rows"]
    ]
    return _usable(rows, settings.fetch, str(folder))


def model_folder(name: str, settings: Settings) -> Path:
    here = Path(name).expanduser().absolute()
    folder = here if here.is_dir() else source_folder(settings.server) / name
    if not folder.is_dir():
        raise Refused(f"truth.model: there is no folder {name}, here or in the server's folder")
    return folder


def model_files(folder: Path) -> list[Path]:
    """Returns the arguments of `paddle.inference.Config`, for each of Paddle's model layouts."""
    if (program := folder / "__model__").exists():
        combined = [path for name in ("__params__", "params") if (path := folder / name).is_file()]
        return [program, combined[0]] if combined else [folder]
    pairs = [
        [program, weights]
        for weights in folder.glob("*.pdiparams")
        for suffix in (".pdmodel", ".json")
        if (program := weights.with_suffix(suffix)).exists()
    ]
    if len(pairs) != 1:
        raise Refused(
            f"truth.model: {folder} must hold one Paddle model: `__model__`, or NAME.pdiparams "
            "with NAME.pdmodel or NAME.json"
        )
    return pairs[0]


def _usable(rows: Rows, fetch: Sequence[str], source: str) -> Rows:
    names = fetch or list(dict.fromkeys(name for row in rows for name in row))
    for number, row in enumerate(rows, 1):
        for name in names:
            if name not in row:
                raise Refused(
                    f"{source} has no {name!r} for sample {number}, only {', '.join(row)}"
                )
            try:
                values_of(row[name])
            except Mismatch as flaw:
                raise Refused(f"{source}: {name!r} of sample {number} {flaw}") from None
    return [{name: row[name] for name in names} for row in rows]
