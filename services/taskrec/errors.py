"""The failures that a user can meet. Each carries a message fit to show, and a gRPC status name."""

from collections.abc import Iterable


class TaskrecError(Exception):
    status = "INTERNAL"


class InvalidArgumentError(TaskrecError, ValueError):
    status = "INVALID_ARGUMENT"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class NotFoundError(TaskrecError, LookupError):
    status = "NOT_FOUND"


class FailedPreconditionError(TaskrecError):
    status = "FAILED_PRECONDITION"


class ResourceExhaustedError(TaskrecError):
    status = "RESOURCE_EXHAUSTED"


class CancelledError(TaskrecError):
    status = "CANCELLED"


class DeadlineExceededError(TaskrecError):
    status = "DEADLINE_EXCEEDED"


class UnavailableError(TaskrecError):
    status = "UNAVAILABLE"


class UnauthenticatedError(TaskrecError):
    status = "UNAUTHENTICATED"


class PermissionDeniedError(TaskrecError):
    status = "PERMISSION_DENIED"


class DataLossError(TaskrecError):
    status = "DATA_LOSS"


def unknown(kind: str, name: str, known: Iterable[str]) -> NotFoundError:
    """An error that names what does exist, cut short so that it fits in a gRPC status."""
    names = sorted(known)
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return NotFoundError(
        f"unknown {kind} {name[:80]!r}; " + (f"there are: {listed}" if names else "there are none")
    )
