"""Notices when calls pile up inside gRPC's core, where a busy interpreter leaves them and cannot see them.

Now and then the server sends itself a marker through a method's queue. Every call taken before the marker
comes out was already waiting, so their number is the queue's length, and those past the limit are refused.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import grpc

MARKER = ("x-taskrec-marker", secrets.token_hex(16))
# Fewer calls than this could overtake a marker on its way into the queue.
MIN_LIMIT = 64


def is_marker(headers: Mapping[str, Any]) -> bool:
    return bool(headers.get(MARKER[0]) == MARKER[1])


class Backlog:
    """Takes no lock: a count that is off by a few does no harm."""

    def __init__(self, to_self: grpc.Channel, path: str, limit: int) -> None:
        self._send: Any = to_self.unary_unary(path).future
        self._limit, self._taken = max(limit, MIN_LIMIT), 0
        self._marker: Any = None

    def is_too_long(self) -> bool:
        """Call once for each call taken from the queue."""
        self._taken += 1
        if self._taken <= self._limit:
            return False
        if self._marker and not self._marker.done():
            return True
        self._taken = 0
        with suppress(ValueError):  # The channel closes when the server stops.
            self._marker = self._send(b"", metadata=[MARKER])
        return False
