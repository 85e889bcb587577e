"""Random histories and faults, whose results must be those of a clean run."""
