"""Scripts for the server's interpreter: Python 3.7 or later, without this package.

Each reads `job.json` in its current folder and writes `answer.json` there.
"""
