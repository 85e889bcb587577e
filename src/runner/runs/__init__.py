"""A run directory, from its claim to its record."""
