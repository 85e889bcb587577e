"""`runner verify RUN`."""

import argparse

from runner.cli.printing import print_json
from runner.history.integrity import verify
from runner.storage.dropped import dropped_from
from runner.storage.store import Store
from runner.terminal import printable


def main(options: argparse.Namespace) -> int:
    record = Store(options.outputs).run(options.run)
    files, problems = verify(record)
    dropped = dropped_from(record.path)
    if options.json:
        result = {"run": record.name, "ok": not problems, "files": files, "problems": problems}
        print_json(result | ({"dropped": dropped} if dropped else {}))
    else:
        for line in problems or [f"every output matches its checksum ({files:,} in all)"]:
            print(printable(f"{record.name}: {line}"))
        if dropped:
            print(printable(f"{record.name}: prune --files dropped {len(dropped):,} on purpose"))
    return int(bool(problems))
