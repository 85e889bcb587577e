"""Past runs: finding, checking and deleting them, from their files alone."""
