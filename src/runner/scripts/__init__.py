"""The user's own code as tasks: Hydra apps, functions and commands, each in its own process."""
