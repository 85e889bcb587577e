"""Counts the words in text files."""
