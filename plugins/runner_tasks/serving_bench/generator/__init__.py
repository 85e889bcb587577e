"""What runs in a worker process: it sends requests and times the replies, and nothing else.

Statistics and the terminal are the parent's, so that neither ever shows in a latency.
"""
