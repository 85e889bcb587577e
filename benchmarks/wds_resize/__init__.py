"""wds_resize against the usual script and against `datasets`, and its cost in each layout."""
