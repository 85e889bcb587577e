"""wds_resize against the usual script, and against that script with faster resizers."""
