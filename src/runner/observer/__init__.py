"""Sees which files a process touches: a preloaded C library, and what only Python can tell."""
