"""All that runs beside the user's code. It needs only the standard library of Python 3.8 or later.

There, runner's package is loaded as `_runner`, so these modules and the few that they share
with the rest import each other relatively. `site/` is the one folder that goes on `PYTHONPATH`.
"""
