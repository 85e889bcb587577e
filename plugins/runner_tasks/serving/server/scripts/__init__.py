"""Scripts for the server's interpreter: Python 3.7 or later, without this package.

Each reads a JSON job on its standard input, and writes `answer.json` in its current folder.
"""
