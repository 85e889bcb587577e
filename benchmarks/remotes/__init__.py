"""Push and pull: beside DVC, and against kills."""
