"""Stored times are microseconds since 1970."""

import time

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR


def now() -> int:
    return time.time_ns() // 1000
