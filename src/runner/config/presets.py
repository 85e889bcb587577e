"""Where presets lie, and how Hydra reads a folder of them."""

import re
from importlib import resources
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult

from runner.errors import Refused


class SavedFiles(FileConfigSource):
    """Hydra's own source overlooks `# @package` after a byte order mark or a comment."""

    @staticmethod
    def scheme() -> str:
        return "saved"

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        try:
            result = super().load_config(config_path)
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise Refused(f"{file} is not UTF-8; save it as that") from None
        if package := re.search(r"^\s*#\s*@package +(\S+)", text, re.MULTILINE):
            result.header["package"] = package[1]
        return result


def source_in(folder: str | Path) -> str:
    """An entry for Hydra's search path."""
    if not Path(folder).is_dir():
        raise Refused(f"there is no config folder {folder}")
    SourcesRegistry.instance().register(SavedFiles)
    return f"saved://{Path(folder).absolute()}"


def source_of(dotted: str) -> str:
    """The entry that holds a task's config group."""
    package, *inside, _group = dotted.split(".")
    return source_in(str(resources.files(package).joinpath(*inside)))
