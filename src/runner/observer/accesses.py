"""What a process can be seen to do. The guest uses it too, and observer.c has the same letters."""

from collections import namedtuple

READ, WRITTEN, APPENDED, DELETED = "R", "W", "A", "D"
CREATED = "C"
"""A folder or a link was made."""
LISTED, GLOBBED = "L", "G"
PRESENT, MISSING = "P", "M"
"""The path was looked up, as by `stat`, and not opened."""
STARTING, EXECUTED = "S", "X"
"""A program is about to start, and the observer has come up in it."""
UNOBSERVED = "U"
"""A program is about to start without the observer."""
LOADED = "O"
"""The file was read at some time since the run began, as a shared library is."""
IMPORTED, NO_MODULE = "I", "N"
"""A module of the user's own was loaded; FOLDER/NAME was searched for one in vain."""
LIBRARY = "Y"
"""The library with this metadata folder was loaded, by a process that has a trace of its own."""
VARIABLE = "V"
"""The path is a variable's name. One that ends in an underscore stands for all that begin so."""

DOUBT = "!"
"""The path is a reason why the trace may not tell all."""

FILE, FOLDER = "f", "d"

Access = namedtuple(
    "Access",
    "kind path type size mtime_ns ctime_ns inode is_relative",
    defaults=["", -1, 0, 0, 0, False],
)
"""One such act, with what `stat` said of its absolute path at that moment."""
