"""Pipelines: steps that are ordinary runs, each started only if something about it has changed."""
