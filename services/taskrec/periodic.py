"""A chore that a service repeats in the background."""

import threading
from collections.abc import Callable

import structlog

from taskrec.errors import TaskrecError

log = structlog.get_logger()


class Periodic:
    """Runs `chore` every `seconds`, or sooner when woken. A failure is logged, and ends only that round."""

    def __init__(self, name: str, seconds: float, chore: Callable[[], None]) -> None:
        self._seconds, self._chore = seconds, chore
        self._woken, self.stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self.stopping.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join()

    def _repeat(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            try:
                self._chore()
            except Exception as error:
                # Only our own messages are known to hold nothing of a visitor's.
                cause = str(error) if isinstance(error, TaskrecError) else type(error).__name__
                log.error("a chore failed", chore=self._thread.name, error=cause)
            if not self.stopping.is_set():
                self._woken.wait(self._seconds)
