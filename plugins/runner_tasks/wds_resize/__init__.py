"""Resize images, from WebDataset shards or folders, into WebDataset shards."""
