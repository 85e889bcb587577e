"""Proves that a model server answers correctly."""
