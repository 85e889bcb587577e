"""Each package here times a task against its peers: `python -m benchmarks.NAME`."""
