"""What code is made of: installed libraries, source files, and all that a module can reach."""

from runner.libraries.installed import source_fingerprint, version_of
from runner.libraries.reach import Reach, code_fingerprint, reach_of

__all__ = ["Reach", "code_fingerprint", "reach_of", "source_fingerprint", "version_of"]
