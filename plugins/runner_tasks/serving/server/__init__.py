"""A server that a task starts: its processes, ports, logs and GPU."""
