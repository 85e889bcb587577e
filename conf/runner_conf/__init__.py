"""The primary Hydra config and the built-in config groups."""
