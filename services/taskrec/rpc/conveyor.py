"""Runs short calls one after another on one thread.

The GIL lets only one of them work at a time anyway. Passing it from thread to thread, and from core to core,
costs a fifth of a recommendation's CPU.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from taskrec.periodic import Periodic

PATIENCE = 0.02
"""Once a call has run for so many seconds, those behind it get threads of their own, within as many again."""
MOST_WAITING = 8
"""Further calls start at once, so that the lanes can see an overload and refuse it."""
_IDLE_SECONDS = 3600


class Conveyor(ThreadPoolExecutor):
    """For gRPC, which takes only this class, and uses a future only to enforce `maximum_concurrent_rpcs`."""

    def __init__(self, others: ThreadPoolExecutor) -> None:
        """`others` takes the calls that would wait long."""
        super().__init__()
        self._others, self._waiting = others, SimpleQueue[Callable[[], object] | None]()
        self._due, self._is_watched = math.inf, False
        self._watcher = Periodic("turns", _IDLE_SECONDS, self._watch)
        self._watcher.start()
        Thread(target=self._work, name="turn", daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        work = partial(function, *arguments, **named)
        if self._waiting.qsize() >= MOST_WAITING or time.monotonic() > self._due:
            self._others.submit(work)
        else:
            self._waiting.put(work)
            if not self._is_watched:
                self._is_watched = True
                self._watcher.wake()

    def stop(self) -> None:
        self._watcher.stop()
        self._waiting.put(None)

    def _work(self) -> None:
        for work in iter(self._waiting.get, None):
            self._due = time.monotonic() + PATIENCE
            work()
            self._due = math.inf

    def _watch(self) -> None:
        while not self._watcher.stopping.wait(PATIENCE):
            with suppress(Empty):
                while time.monotonic() > self._due and (work := self._waiting.get_nowait()):
                    self._others.submit(work)
            # In this order, a call that comes meanwhile either is seen here or wakes the watcher again.
            self._is_watched = False
            if self._waiting.empty():
                return
