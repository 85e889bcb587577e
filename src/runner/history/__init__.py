"""Past runs: finding, tagging, checking and deleting them, from their files alone."""
