"""Servers for the serving tasks to call, and readers of what their runs leave."""
