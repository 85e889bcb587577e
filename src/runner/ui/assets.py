"""The page's scripts and styles, and Plotly's script."""

from importlib.util import find_spec
from pathlib import Path

import xxhash
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Assets:
    """Held in memory: Starlette's own static files pass through a thread 64 kB at a time."""

    def __init__(self) -> None:
        own = sorted(Path(__file__).with_name("static").iterdir())
        self.modules = [file.name for file in own if file.suffix == ".js"]
        # Found without importing Plotly, which would take longer than all else.
        package = Path(str((spec := find_spec("plotly")) and spec.origin)).parent
        files = [*own, package / "package_data" / "plotly.min.js"]
        self._contents = {file.name: file.read_bytes() for file in files if file.suffix in _TYPES}

    async def answer(self, request: Request) -> Response:
        if (content := self._contents.get(name := request.path_params["name"])) is None:
            return PlainTextResponse("There is no such file.", 404)
        headers = {"ETag": f'"{xxhash.xxh3_64_hexdigest(content)}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(None, 304, headers)
        return Response(content, 200, headers, _TYPES[Path(name).suffix])
