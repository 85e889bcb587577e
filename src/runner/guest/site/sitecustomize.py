"""Starts the guest in each Python process of a run, and then the `sitecustomize` that it hides."""

# Python 2 must be able to read this file, since a command may start it.
import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [_each for _each in sys.path if _each != _here]
if sys.version_info >= (3, 8) and "_runner" not in sys.modules:
    try:
        sys.modules["_runner"] = type(sys)("_runner")
        sys.modules["_runner"].__path__ = [os.path.dirname(os.path.dirname(_here))]
        __import__("_runner.guest.start", fromlist=["start"]).start()
    except Exception:
        pass  # The code runs all the same, unwatched.

_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as _error:
    sys.modules[__name__] = _ours
    if getattr(_error, "name", __name__) != __name__:
        raise
