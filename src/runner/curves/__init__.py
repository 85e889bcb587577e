"""Finds the curves of code that never heard of runner, in the logs that it writes."""
