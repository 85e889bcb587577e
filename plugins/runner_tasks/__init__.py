"""The tasks that ship with runner. Each is an ordinary plugin."""
