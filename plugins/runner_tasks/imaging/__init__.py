"""Decoding, resampling and encoding, shared by the image tasks."""
