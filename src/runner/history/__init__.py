"""Past runs: tagging, checking and deleting them, from their files alone."""
