"""One reader for each format. `hooks/builtin.py` says which files each is given."""
