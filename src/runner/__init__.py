"""Hydra-configured tasks, found through plugins, that write to versioned run directories."""
