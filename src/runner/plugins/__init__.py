"""Finds the installed tasks, and works out the keys of each."""
