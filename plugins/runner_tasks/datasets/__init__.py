"""Reads a dataset in any layout, so that every task sees the same samples and labels."""
