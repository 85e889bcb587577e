"""Reads the samples to send. Each is loaded when it is asked for, to save memory."""
