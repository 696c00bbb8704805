"""What waiting for a job means, whichever client waits."""

import time
from collections.abc import Iterator

from taskrec_client.errors import CancelledError, DeadlineExceededError, JobFailedError
from taskrec_client.v1 import mining_pb2


class Watched:
    def __init__(self, status: mining_pb2.Job) -> None:
        self.job_id = status.job_id
        self.status = status
        """The job as it was last seen."""

    def _pauses(self, timeout: float | None) -> Iterator[float]:
        """The seconds to sleep before each look at the job. It ends on success, and raises otherwise."""
        started = time.monotonic()
        while self.status.state in (mining_pb2.JOB_STATE_QUEUED, mining_pb2.JOB_STATE_RUNNING):
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise DeadlineExceededError(
                    f"job {self.job_id} has not ended after {timeout:g} s, and carries on"
                )
            yield min(0.05 + waited / 50, 1.0)
        if self.status.state == mining_pb2.JOB_STATE_CANCELLED:
            raise CancelledError(f"job {self.job_id} was cancelled")
        if self.status.state != mining_pb2.JOB_STATE_SUCCEEDED:
            raise JobFailedError(self.status.error)
