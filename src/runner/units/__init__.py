"""Units of work: what identifies one, and how a worker computes it."""
