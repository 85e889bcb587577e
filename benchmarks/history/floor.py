"""The least that a script would do: `json` parses each record, or each logged line."""

import json
import sys
from pathlib import Path


def main(outputs: Path) -> None:
    for file in outputs.glob("*/v*/run.json"):
        json.loads(file.read_bytes())
    for file in outputs.glob("*/v*/metrics.jsonl"):
        with file.open() as lines:
            for line in lines:
                json.loads(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
