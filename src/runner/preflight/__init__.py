"""Everything that can be checked before a run directory is made."""
