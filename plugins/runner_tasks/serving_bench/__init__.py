"""Loads a model server, checks every reply, and reports throughput and latency."""
