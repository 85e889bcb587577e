"""How a task is declared: its function, settings, outputs and metrics."""
