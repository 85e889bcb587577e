"""Wire formats, as pure functions from batches to bytes and from bytes to outputs."""
