"""Lists a run's folders, and hands out its files so that none can act as part of the page."""

import mimetypes
import os
from dataclasses import dataclass
from pathlib import Path

from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from runner.errors import Refused
from runner.inputs.patterns import natural_order
from runner.reports.cards import PICTURES
from runner.ui.root import Root

PAGE = 200
_TEXT = (".diff", ".json", ".jsonl", ".log", ".sh", ".toml", ".xml", ".yaml", ".yml")
_LARGEST_SHOWN = 32 << 20


@dataclass(frozen=True)
class FileRow:
    name: str
    is_folder: bool
    size: int | None
    """None for what can't be opened, such as a link that leads out of the root."""


class _GrowingFile(FileResponse):
    """Ends at the length that it announced, since more would break the download of a live log."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        left = 0

        async def send_announced(message: Message) -> None:
            nonlocal left
            if message["type"] == "http.response.start":
                left = int(dict(message["headers"])[b"content-length"])
            else:
                message["body"] = message["body"][:left]
                left -= len(message["body"])
            await send(message)

        await super().__call__(scope, receive, send_announced)


def listing_of(root: Root, folder: Path, skip: int, hidden: bool) -> tuple[list[FileRow], int]:
    """Returns a page of a folder's entries, the folders first, and how many it has."""
    with os.scandir(folder) as found:
        names = {each.name: each.is_dir() for each in found if hidden or each.name[0] != "."}
    ordered = sorted(names, key=lambda name: "10"[names[name]] + natural_order(name))
    entries = []
    for name in ordered[skip : skip + PAGE]:
        is_open = root.holds(path := folder / name) and (names[name] or path.is_file())
        entries.append(FileRow(name, names[name], path.stat().st_size if is_open else None))
    return entries, len(names)


def file_response(file: Path) -> FileResponse:
    """Shows a picture, shows text and HTML as plain text, and has anything else saved."""
    if not file.is_file():
        raise Refused(f"{file.name} isn't a file")
    with file.open("rb"):  # so that an unreadable one is refused before the answer has begun
        suffix, status = file.suffix.lower(), file.stat()
    is_text = suffix in _TEXT or (mimetypes.guess_type(file.name)[0] or "").startswith("text/")
    kind = "text/plain" if is_text else "application/octet-stream"
    # An <img> still shows an SVG, and runs none of its script.
    is_shown = (is_text and status.st_size <= _LARGEST_SHOWN) or suffix in {*PICTURES} - {".svg"}
    return _GrowingFile(
        file,
        headers={"Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'"},
        media_type=f"image/{PICTURES[suffix]}" if suffix in PICTURES else kind,
        filename=file.name.encode(errors="replace").decode(),
        stat_result=status,
        content_disposition_type="inline" if is_shown else "attachment",
    )
