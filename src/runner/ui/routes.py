"""Which address gives which view, and how a refusal reads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from runner.errors import Refused, describe
from runner.reports.facts import brief
from runner.reports.templating import templates
from runner.storage.record import LIVE, now
from runner.storage.sweep import Sweep
from runner.ui import actions
from runner.ui.address import ViewAddress, run_url, url
from runner.ui.assets import Assets
from runner.ui.charts import chart_lines, charts_view
from runner.ui.comparison import comparison_view, diff_view
from runner.ui.curves import Curves
from runner.ui.files import file_response
from runner.ui.guard import Guard
from runner.ui.root import Missing, Root
from runner.ui.run import files_view, lineage_view, outputs_view, run_view
from runner.ui.sweep import sweep_view
from runner.ui.table import runs_view, sweeps_view

MAX_TEXT_BYTES = 100_000

_View = Callable[[Root, ViewAddress], dict[str, Any]]
_Answer = Callable[[Root, ViewAddress], Response]
_Action = Callable[[Root, str, str], str]


def application(outputs: Path, token: str) -> ASGIApp:
    assets, curves = Assets(), Curves()
    site = _Site(outputs, token, assets.modules)
    views: dict[str, tuple[str, _View]] = {
        "/": ("runs", runs_view),
        "/sweeps": ("sweeps", sweeps_view),
        "/compare": ("compare", comparison_view),
        "/parts/charts": ("charts", lambda root, address: charts_view(root, curves, address)),
        "/parts/diff": ("diff", diff_view),
        "/parts/files": ("files", files_view),
        "/parts/lineage": ("lineage", lineage_view),
        "/parts/outputs": ("cards", partial(outputs_view, file_url=site.file_url)),
    }
    answers: dict[str, _Answer] = {
        **{path: partial(site.view, *view) for path, view in views.items()},
        "/runs/{task}/{version}": site.run_or_sweep,
        "/lines": lambda root, address: _json(chart_lines(root, curves, address)),
        "/file": _file,
        "/{other:path}": _nothing,
    }
    doings = (actions.stop, actions.note, actions.tag, actions.untag)
    routes = [
        Route("/static/{name:path}", assets.answer),
        *(Route(f"/{each.__name__}", partial(site.act, each), methods=["POST"]) for each in doings),
        *(Route(path, partial(site.answer, answer)) for path, answer in answers.items()),
    ]
    return Guard(Starlette(routes=routes), token, partial(site.render, "locked", 403))


class _Site:
    def __init__(self, outputs: Path, token: str, scripts: list[str]) -> None:
        self._outputs, self._token = outputs, token
        self._templates = templates("runner.ui")
        self._templates.filters["brief"] = brief
        self._templates.globals |= {
            "url": url,
            "run_url": run_url,
            "file_url": self.file_url,
            "LIVE": LIVE,
            "now": now,
            "scripts": scripts,
        }

    def file_url(self, run: str, path: str) -> str:
        """The browser fetches these by itself, and so without the script's header."""
        return url("/file", run=run, path=path, token=self._token)

    def answer(self, answer: _Answer, request: Request) -> Response:
        root, address = Root(self._outputs), _address_of(request)
        try:
            return answer(root, address)
        except (Refused, OSError) as error:
            status = 404 if isinstance(error, Missing | FileNotFoundError) else 400
            return self.render(
                "problem", status, root=root, address=address, problem=describe(error)
            )

    async def act(self, action: _Action, request: Request) -> Response:
        """Takes the run from the address, and the tag or the note as the body."""
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_TEXT_BYTES:
                return PlainTextResponse(f"that is over {MAX_TEXT_BYTES:,} bytes; shorten it", 413)
        name, text = _address_of(request).text("run"), body.decode(errors="replace")
        try:
            said, status = await run_in_threadpool(action, Root(self._outputs), name, text), 200
        except (Refused, OSError) as error:
            said, status = describe(error), 400
        return PlainTextResponse(said.encode(errors="replace"), status)

    def view(self, template: str, view: _View, root: Root, address: ViewAddress) -> Response:
        return self.render(template, **{"root": root, "address": address, **view(root, address)})

    def run_or_sweep(self, root: Root, address: ViewAddress) -> Response:
        if isinstance(found := root.get(address.path.removeprefix("/runs/")), Sweep):
            return self.view(
                "one_sweep", lambda *_: sweep_view(root, found, address), root, address
            )
        return self.view("one_run", lambda *_: run_view(root, found, address), root, address)

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        text = self._templates.get_template(f"{template}.html").render(values)
        headers = {"Cache-Control": "no-store"}
        return Response(text.encode(errors="backslashreplace"), status, headers, "text/html")


def _address_of(request: Request) -> ViewAddress:
    path, query = (request.scope[each].decode("latin-1") for each in ("raw_path", "query_string"))
    return ViewAddress.parse(path, query)


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def _file(root: Root, address: ViewAddress) -> Response:
    return file_response(root.file(root.get(address.text("run")), address.text("path")))


def _nothing(_: Root, address: ViewAddress) -> Response:
    raise Missing(f"there is no page {address.path}")
