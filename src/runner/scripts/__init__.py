"""The user's own code as tasks: apps, functions, scripts and commands, each in its own process."""
