"""One exception for each way that a call can fail."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2


class TaskrecError(Exception):
    """`field` names the argument at fault, if one is, and `request_id` the call in the server's log."""

    code = grpc.StatusCode.INTERNAL

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field, self.request_id = field, ""


class InvalidArgumentError(TaskrecError, ValueError):
    """The request is wrong, and `field` says where."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFoundError(TaskrecError, LookupError):
    """There is no such dataset, miner, job or version."""

    code = grpc.StatusCode.NOT_FOUND


class FailedPreconditionError(TaskrecError):
    """Something else must happen first, such as a training."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(TaskrecError):
    """The server is overloaded, its disk is full, or a limit was passed."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class CancelledError(TaskrecError):
    """The call or the job was cancelled."""

    code = grpc.StatusCode.CANCELLED


class DeadlineExceededError(TaskrecError, TimeoutError):
    """No answer came in time."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class UnavailableError(TaskrecError):
    """No server could be reached, retries included."""

    code = grpc.StatusCode.UNAVAILABLE


class UnauthenticatedError(TaskrecError):
    """The API key is missing, unknown or revoked."""

    code = grpc.StatusCode.UNAUTHENTICATED


class PermissionDeniedError(TaskrecError):
    """The API key does not cover this dataset or this call."""

    code = grpc.StatusCode.PERMISSION_DENIED


class DataLossError(TaskrecError):
    """A stored version or a backup is corrupt."""

    code = grpc.StatusCode.DATA_LOSS


class JobFailedError(TaskrecError):
    """A training or an evaluation ended with an error."""

    code = grpc.StatusCode.ABORTED


_BY_CODE = {kind.code: kind for kind in TaskrecError.__subclasses__()}


def invalid(field: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{field}: {problem}", field)


def translated(failure: grpc.RpcError) -> TaskrecError:
    code = failure.code()
    if code == grpc.StatusCode.INTERNAL and failure.details() == "Internal error from Core":
        return UnavailableError("the connection broke")  # This is how grpc.aio reports a failed write.
    error = _BY_CODE.get(code, TaskrecError)(failure.details() or code.name)
    error.code = code
    trailers: dict[str, Any] = dict(tuple(failure.trailing_metadata() or ()))  # type: ignore[arg-type]
    error.field = _field_in(status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b"")))
    error.request_id = trailers.get("x-request-id", "")
    return error


def _field_in(status: status_pb2.Status) -> str:
    request = error_details_pb2.BadRequest()
    for detail in status.details:
        detail.Unpack(request)
    return next((violation.field for violation in request.field_violations), "")
