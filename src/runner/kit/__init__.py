"""For the authors of plugins: a package to start from, and a check of the result."""
