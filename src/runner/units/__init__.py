"""Units of work: what identifies one, how it is kept, and how `run.map` reuses it."""
