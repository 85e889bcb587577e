"""Resizes the images of a dataset into WebDataset shards."""
