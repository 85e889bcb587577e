"""What code is made of: installed libraries, source files, and all that a module can reach."""

from runner.libraries.installed import (
    installed_versions,
    source_fingerprint,
    version_of,
    versions_of_modules,
)
from runner.libraries.reach import Reach, reach_of

__all__ = [
    "Reach",
    "installed_versions",
    "reach_of",
    "source_fingerprint",
    "version_of",
    "versions_of_modules",
]
