"""Runs on their way between outputs roots, through a folder or a bucket."""
