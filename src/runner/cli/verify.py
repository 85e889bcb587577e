"""`runner verify RUN`."""

import argparse

from runner.cli.printing import print_json
from runner.history.integrity import verify
from runner.storage.store import Store
from runner.terminal import printable


def main(options: argparse.Namespace) -> int:
    record = Store(options.outputs).run(options.run)
    files, problems = verify(record)
    if options.json:
        print_json({"run": record.name, "ok": not problems, "files": files, "problems": problems})
    else:
        for line in problems or [f"every output matches its checksum ({files:,} in all)"]:
            print(printable(f"{record.name}: {line}"))
    return int(bool(problems))
