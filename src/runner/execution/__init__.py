"""Takes a plan through its run: the directory, the log, `run.map` and the record."""
