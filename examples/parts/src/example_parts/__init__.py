"""One of each part that a plugin can add to runner."""
