"""Predicts through paddle-serving-client, which is what the server's users will call it with."""

from collections.abc import Sequence

from runner import Failed
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.server.interpreter import Script, plain
from runner_tasks.serving.service import Target
from runner_tasks.serving.tensors import stack
from runner_tasks.serving_check.answers import Replies, failure
from runner_tasks.serving_check.checklist import Skipped
from runner_tasks.serving_check.settings import Settings


def speaks_to(target: Target) -> bool:
    return target.scheme.name == "pipeline+grpc"


class OfficialClient:
    def __init__(self, settings: Settings, targets: Sequence[Target]) -> None:
        self._settings = settings
        # Its import takes a second, which passes while the truth is computed.
        needed = settings.server.python and any(map(speaks_to, targets))
        self._first = self._script() if needed else None

    def replies(self, target: Target, samples: Sequence[Sample]) -> Replies:
        settings, endpoint = self._settings, target.endpoint
        if endpoint.tls or endpoint.authorization or target.headers or ":" in endpoint.host:
            raise Skipped("PipelineClient has no TLS, headers or IPv6")
        if settings.server.python is None:
            raise Skipped("there is no server.python to import paddle-serving-client in")
        plan = [(at, size) for size in settings.batch_sizes for at in range(0, len(samples), size)]
        job = {
            "host": endpoint.host,
            "port": endpoint.port,
            "timeout": settings.timeout,
            "batches": [_feed(target, batch_at(samples, at, size)) for at, size in plan],
        }
        script, self._first = self._first or self._script(), None
        answer = script.answer(job, settings.server.start_timeout + settings.timeout * len(plan))
        if "error" in answer:
            raise Failed(answer["error"])
        if "no_client" in answer:
            reason = answer["no_client"]
            raise Skipped(f"paddle-serving-client doesn't import in {script.python}: {reason}")
        for (start, size), reply in zip(plan, map(bytes.fromhex, answer["replies"]), strict=True):
            try:
                yield start, target.read(reply, size)
            except Fault as fault:
                raise failure(fault, start) from None

    def close(self) -> None:
        if self._first:
            self._first.close()

    def _script(self) -> Script:
        return Script("pipeline_client", self._settings.server)


def _feed(target: Target, batch: Sequence[Sample]) -> dict[str, object]:
    # Only now, since a check of any other protocol imports this module too.
    from runner_tasks.serving.protocols.pipeline import text_inputs, texts_of

    batch = target.named(batch)
    texts, sent = texts_of(target.model, batch), text_inputs(target.model, batch)
    others = {name: one for name, one in target.model.inputs.items() if name not in sent}
    try:
        return {"texts": texts, "tensors": {k: plain(stack(v, batch)) for k, v in others.items()}}
    except ValueError as error:
        raise Failed(str(error)) from None
