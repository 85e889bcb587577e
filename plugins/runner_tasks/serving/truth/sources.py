"""Gets the right answers from a file, a model or another server, and checks that they can tell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner import Failed, Input, Refused, Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.feeds.lines import read_objects
from runner_tasks.serving.paths import at_path
from runner_tasks.serving.replies import served_name
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.server.launch import source_folder
from runner_tasks.serving.server.ports import is_same_host
from runner_tasks.serving.service import Service, Target, is_local
from runner_tasks.serving.settings import ServiceSettings
from runner_tasks.serving.truth.compare import Tolerance
from runner_tasks.serving.truth.form import flaw_of, says_nothing
from runner_tasks.serving.truth.labels import Labels
from runner_tasks.serving.truth.onnx_model import OnnxModel
from runner_tasks.serving.truth.paddle_model import model_files, paddle_answers
from runner_tasks.serving.truth.reference import SAY_NOTHING, Answer, Reference, answers_in

_ASKED_TWICE = 8


@dataclass(frozen=True)
class Source:
    """The right answers, which may lack outputs that don't repeat, and where they came from."""

    answers: Sequence[Answer]
    origin: str
    unrepeatable: Sequence[str] = ()
    are_labels: bool = False

    @property
    def outputs(self) -> list[str]:
        return list(self.answers[0]) if self.answers and not self.are_labels else []

    @property
    def doubt(self) -> str:
        """Why some outputs are not compared, if so."""
        return (
            f"{self.origin} gives another {' and '.join(self.unrepeatable)} when asked again, "
            "so that is not compared; for a language model, set parameters.temperature=0"
        ) * bool(self.unrepeatable)


def reference_of(answers: Sequence[Answer], settings: ServiceSettings, target: Target) -> Reference:
    tolerance = Tolerance(
        settings.tolerance,
        settings.rtol,
        settings.top1,
        settings.topk,
        settings.cosine,
        settings.tolerances,
    )
    if settings.truth.labels and answers:
        return Labels(answers, tolerance, min_accuracy=settings.min_accuracy or 0.0)
    return Reference(answers, tolerance, target.scheme.generates)


def check_truth(settings: ServiceSettings, service: Service | None) -> None:
    """Refuses a truth that can be known not to work."""
    if settings.truth_model:
        path = _model_path(settings.truth_model, settings)
        if path.is_dir():
            model_files(path)
        elif service:
            OnnxModel(path, service).answer(service.samples[0], 0)
    if service and settings.truth.file and is_local(settings.truth.file):
        _file_answers(settings.truth.file, service, settings)
    if service and service.truth_target:
        _check_is_another(service.truth_target, service)


def find_truth(settings: ServiceSettings, service: Service, run: Run) -> Source:
    """Returns the truth that the settings name. Raises Failed or Refused if it is of no use."""
    with run.progress("computing the truth", len(service.samples)) as update:
        source = _source(settings, service, update)
    if source.doubt:
        run.log.warning(source.doubt)
    if source.answers:
        reference = reference_of(source.answers, settings, service.targets[0])
        _check_can_fail(reference, source.origin)
        for weakness in _weaknesses(reference):
            run.log.warning(weakness)
    return source


def _check_can_fail(reference: Reference, origin: str) -> None:
    """Raises Failed if the rules would let a broken server pass, or miss the outputs they name."""
    if isinstance(reference, Labels):
        return
    tolerance = reference.tolerance
    if tolerance.named:
        outputs = {name: 0 for answer in reference.answers for name in answer}
        if unknown := tolerance.named.keys() - outputs.keys() - {*map(served_name, outputs)}:
            raise Failed(
                f"tolerances.{min(unknown)} names no output: {origin} has {', '.join(outputs)}. "
                "A path needs to be in fetch too"
            )
    if names := reference.outputs_like_zeros():
        raise Failed(
            f"{tolerance.of(names[0])} can't tell the truth of {', '.join(names)} from zeros; "
            "lower tolerance and use rtol, or send samples with other answers"
        )
    if tolerance.topk > 1 and (names := reference.outputs_within_topk()):
        raise Failed(
            f"topk={tolerance.topk} takes in the whole of each row of {', '.join(names)}, so any "
            "order would pass; lower topk"
        )


def _weaknesses(reference: Reference) -> Iterator[str]:
    answers, tolerance = reference.answers, reference.tolerance
    if isinstance(reference, Labels):
        if 0 < reference.min_accuracy <= (constant := reference.commonest_share()):
            yield f"one class has {constant:.0%} of the samples, so always saying it would pass"
    elif reference.generated and (empty := sum(map(says_nothing, answers))):
        yield f"{empty} of {len(answers)} answers of the truth {SAY_NOTHING}"
    elif len(answers) > 1 and not reference.tells_apart():
        rule = reference.share or (
            f"cosine={tolerance.cosine:g}" if tolerance.cosine else tolerance
        )
        yield (
            f"{rule} can't tell the samples' answers apart, so a server that mixes them up would "
            "pass"
        )


def _source(settings: ServiceSettings, service: Service, update: Callable[[float], None]) -> Source:
    if file := settings.truth.file:
        return Source(_file_answers(file, service, settings), str(file))
    if settings.truth.labels:
        return Source(service.labels, str(settings.data.in_), are_labels=True)
    if service.truth_target:
        return _endpoint_source(service.truth_target, service, settings, update)
    path = _model_path(settings.truth_model or "", settings)
    if path.is_dir():
        answers, origin = paddle_answers(path, service, settings), f"paddle.inference on {path}"
    else:
        answers = _each(OnnxModel(path, service).answer, service.samples, update)
        origin = f"onnxruntime on {path}"
    return Source(_usable(answers, str(path), service, settings), origin)


def _each(
    answer: Callable[[Sample, int], Answer],
    samples: Sequence[Sample],
    update: Callable[[float], None],
) -> list[Answer]:
    answers = []
    for index, sample in enumerate(samples):
        update(index)
        answers.append(answer(sample, index))
    return answers


def _model_path(name: str, settings: ServiceSettings) -> Path:
    """Returns a Paddle model's folder or an ONNX model's file."""
    here = Path(name).expanduser().absolute()
    path = here if here.exists() else source_folder(settings.server) / name
    is_onnx = path.suffix.lower() == ".onnx"
    if not (path.is_dir() or (is_onnx and path.is_file())):
        kind = "file" if is_onnx else "folder"
        raise Refused(f"truth.model: there is no {kind} {name}, here or in the server's folder")
    return path


def _file_answers(file: Input, service: Service, settings: ServiceSettings) -> Sequence[Answer]:
    lines, count = read_objects(file), len(service.samples)
    if len(lines) != count:
        raise Refused(f"{file} has {len(lines)} lines for {count} samples; give one for each")
    return _usable(lines, str(file), service, settings)


def _check_is_another(truth: Target, service: Service) -> None:
    def address(target: Target) -> tuple[object, ...]:
        endpoint, route = target.endpoint, target.encode(service.samples[:1]).route
        model = "" if target.scheme.transport == "http" else endpoint.path
        return endpoint.port, endpoint.query, route, model

    for target in service.targets:
        same_host = is_same_host(target.endpoint.host, truth.endpoint.host)
        if same_host and address(target) == address(truth):
            raise Refused(
                f"truth.endpoint is {target}, the endpoint under test, which would agree with "
                "itself; give another server"
            )


def _endpoint_source(
    target: Target, service: Service, settings: ServiceSettings, update: Callable[[float], None]
) -> Source:
    _check_is_another(target, service)
    samples = service.samples

    def answer(sample: Sample, index: int) -> Answer:
        try:
            return answers_in(client.predict(target, [sample], index))[0]
        except Fault as fault:
            raise Failed(f"truth.endpoint {target} failed on sample {index + 1}: {fault}") from None

    with Client(settings.timeout) as client:
        target = target if service.conf else client.with_metadata(target, samples[0])
        answers = _usable(_each(answer, samples, update), str(target), service, settings)
        reference, varying = reference_of(answers, settings, target), set[str]()
        for index in (number % len(samples) for number in range(_ASKED_TWICE)):
            varying |= reference.problems(index, answer(samples[index], index)).keys()
    is_sampled = bool(varying) and target.scheme.generates
    # How a reply ends depends on what it says, though eight tries may not show that.
    dropped = varying | {"finish_reason"} if is_sampled else varying
    kept = [{name: row for name, row in one.items() if name not in dropped} for one in answers]
    is_empty = not any(kept) or (is_sampled and all(map(says_nothing, kept)))
    return Source([] if is_empty else kept, str(target), sorted(varying))


def _usable(
    answers: Sequence[Answer], origin: str, service: Service, settings: ServiceSettings
) -> Sequence[Answer]:
    """Returns the fetched outputs of each answer. Refuses one that is absent or not finite."""
    scheme, fetch = service.targets[0].scheme, settings.fetch

    def fetched(index: int) -> Answer:
        whole = answers[index]
        rows = {k: row for k, row in whole.items() if not fetch or {k, served_name(k)} & {*fetch}}
        for path in fetch:
            with suppress(LookupError):
                rows[path] = at_path(whole, path)
        return rows

    names = fetch or ([] if scheme.freeform else list({k: 0 for one in answers for k in one}))
    for index in range(len(answers)):
        answer = fetched(index)
        for name in names:
            if name not in answer and name not in map(served_name, answer):
                others = ", ".join(answers[index])
                raise Refused(f"{origin} has no {name!r} for sample {index + 1}, only {others}")
        for name, row in () if scheme.generates else answer.items():
            if flaw := flaw_of([None] if row is None and not scheme.freeform else row):
                raise Refused(f"{origin}: {name!r} of sample {index + 1} {flaw}")
    return LazySequence(len(answers), fetched)
