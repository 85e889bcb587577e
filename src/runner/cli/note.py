"""`runner note RUN [TEXT]`."""

import argparse

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.storage.notes import note_of, set_note
from runner.storage.store import Store
from runner.terminal import printable


def main(options: argparse.Namespace) -> int:
    run = Store(options.outputs).run(options.run)
    if options.text:
        try:
            set_note(run.path, " ".join(options.text))
        except OSError as error:
            raise Refused(f"can't write a note in {run.path.parent}: {error.strerror}") from None
    note = note_of(run.path)
    if options.json:
        print_json({"run": run.name, "note": note})
    else:
        print(printable(f"{run.name}: {note}" if note else f"{run.name} has no note."))
    return 0
