"""A synthetic log with planted tasks and contexts, for the demo, the tests and the docs."""

from taskrec.demo.log import generate_events
from taskrec.demo.world import CONTEXTS, DIRECTORY, SESSION, TASKS

__all__ = ["CONTEXTS", "DIRECTORY", "SESSION", "TASKS", "generate_events"]
