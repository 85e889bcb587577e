"""The type of a setting whose URLs are fetched once, rather than streamed by each run."""

from collections.abc import Iterator, Sequence

from runner.errors import Failed, Refused
from runner.inputs.file import PIPE, File, InputKind
from runner.inputs.input import Input
from runner.inputs.patterns import expand


class Download(Input):
    """An `Input` whose URLs are downloaded into the user's cache, so its files are all local.

    A URL may end in `#sha256=` and the checksum that the file must have.
    """

    @staticmethod
    def copy_of(file: File) -> File:
        """Returns a local file itself, and else its present content in the user's cache."""
        from runner.inputs import cache

        try:
            return file if file.path else File.of(cache.copied(file, fresh=True), file.name)
        except (Failed, OSError) as error:
            raise Refused(f"can't copy {file} into the user's cache: {error}") from None

    def _find_at(self, kind: InputKind, specs: Sequence[str]) -> Iterator[File]:
        from runner.inputs import cache, remote

        if specs[0].startswith(PIPE):
            yield from kind.find_files(specs)
            return
        for url in (url for spec in specs for url in expand(spec)):
            try:
                if kind is remote:  # whose downloads carry on after a cut
                    paths = [cache.cached(url)]
                else:
                    paths = [cache.copied(file) for file in kind.find_files([url])]
            except Failed as error:
                raise Refused(
                    f"can't download {url}: {error}\n"
                    "With a local copy, give its path instead, as in data.in=PATH"
                ) from None
            except OSError as error:
                raise Refused(
                    f"can't keep {url} in the cache: {error.strerror}; "
                    "make room, or set XDG_CACHE_HOME to another folder"
                ) from None
            yield from map(File.of, paths)
