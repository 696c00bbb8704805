"""The processors and the memory that this process may use, which in a container are not the host's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# How Polars, Arrow and the BLAS libraries size their pools, once, as they load.
POOL_VARIABLES = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
ROOT = Path("/")

_thread_limit = 0


def thread_count() -> int:
    """How many threads a pool should have."""
    return _thread_limit or processors()


def limit_threads(threads: int) -> None:
    """Sizes the pools that are yet to be made. With 0, the processors decide wherever the user has not."""
    global _thread_limit
    _thread_limit = threads
    for name in POOL_VARIABLES:
        if threads or name not in os.environ:
            os.environ[name] = str(thread_count())


def processors(root: Path = ROOT) -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def memory_bytes(root: Path = ROOT) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup, of version 1 or 2, and of those above it, which limit it too."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, own = root / "sys/fs/cgroup" / (controllers and controller), Path(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Leaves out `max` and `-1`, which stand for no limit."""
    return [int(word) for file in files for word in _text(group / file).split() if word.isdecimal()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def share_heap() -> None:
    """Call before Arrow loads. Its own allocator keeps what other threads have freed, even if told not to."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def release_free_memory() -> None:
    """Trims the C library's heap, whose gaps would otherwise make a busy server keep growing."""
    import pyarrow as pa

    pa.system_memory_pool().release_unused()
