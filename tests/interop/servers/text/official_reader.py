"""Paddle Serving's IMDB tokeniser. Run as a script, it prints the ids of each line of a file."""

import json
import sys
from pathlib import Path
from unittest.mock import Mock


def reader_of(vocabulary):
    # It inherits from a class that Paddle has since removed, and uses nothing of it.
    fluid = Mock(**{"incubate.data_generator.MultiSlotDataGenerator": object})
    for module in ("", ".incubate", ".incubate.data_generator"):
        sys.modules[f"paddle.fluid{module}"] = fluid
    from paddle_serving_app.reader.imdb_reader import IMDBDataset

    reader = IMDBDataset()
    reader.load_resource(vocabulary)
    return reader


if __name__ == "__main__":
    reader = reader_of(sys.argv[1])
    with Path(sys.argv[2]).open(encoding="utf-8") as lines:
        print(json.dumps([reader.get_words_and_label(line)[0] for line in lines]))
