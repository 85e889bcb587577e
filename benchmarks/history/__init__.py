"""Searching thousands of runs, and drawing long curves."""
