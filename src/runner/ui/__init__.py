"""The live page. It reads an outputs root, and keeps nothing of its own."""
