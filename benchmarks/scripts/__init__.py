"""Users' own code under runner, beside the same code under `python`."""
