"""What the serving tasks share: protocols, feeds, and the server's process.

The names here are all that a plugin needs to add a scheme with the hook `runner_serving_schemes`.
"""

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.imdb import Review
from runner_tasks.serving.scheme import Model, Request, Scheme

__all__ = ["Fault", "Model", "Request", "Review", "Scheme"]
