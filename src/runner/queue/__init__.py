"""Runs commands in turn, apart from any terminal. Each waits in a process of its own."""
