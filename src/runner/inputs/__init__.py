"""What a task reads."""
