"""A Paddle model's own answers, from `paddle.inference` in the server's interpreter."""

from dataclasses import replace
from pathlib import Path

from runner import Failed, Input, Refused
from runner_tasks.serving.scheme import Signature
from runner_tasks.serving.server.interpreter import Script, plain
from runner_tasks.serving.server.launch import python_of
from runner_tasks.serving.service import Service, read_conf
from runner_tasks.serving.settings import ServiceSettings
from runner_tasks.serving.tensors import stack_all
from runner_tasks.serving.truth.reference import Answer


def paddle_answers(folder: Path, service: Service, settings: ServiceSettings) -> list[Answer]:
    """Predicts each sample alone, so that the truth can't share a fault in batching."""
    conf = folder / "serving_server_conf.prototxt"
    signature = read_conf(Input(conf)) if conf.exists() else service.conf or Signature()
    target = service.targets[0].typed_by(signature)
    inputs = target.model.inputs
    # Paddle's models take numbers; a pipeline's text row is those numbers written out.
    inputs = {k: replace(v, dtype="float32") if v.dtype == "str" else v for k, v in inputs.items()}
    try:
        feeds = [
            {tensor.variable.name: plain(tensor) for tensor in stack_all(inputs, [sample])}
            for sample in target.named(service.samples)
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
    return [
        {aliases.get(name, name): row for name, row in outputs.items()}
        for outputs in answer["rows"]
    ]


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
