"""Errors as gRPC statuses, and back."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from taskrec.errors import InvalidArgumentError, TaskrecError

# The text travels twice, once percent-encoded, and a status must stay under 8 KiB.
MAX_TEXT_BYTES = 1200

_ERRORS = {
    error.status: error for error in TaskrecError.__subclasses__() if error is not InvalidArgumentError
}


def _cut(text: str, size: int = MAX_TEXT_BYTES) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def status_of(error: TaskrecError) -> grpc.Status:
    status = status_pb2.Status(code=grpc.StatusCode[error.status].value[0], message=_cut(str(error)))
    if isinstance(error, InvalidArgumentError):
        violation = {"field": _cut(error.field, 200), "description": _cut(error.problem, 800)}
        status.details.add().Pack(error_details_pb2.BadRequest(field_violations=[violation]))
    return rpc_status.to_status(status)


def error_of(failure: Any) -> TaskrecError | None:
    """The error that a taskrec service raised, or None if the failure arose on the way to it."""
    status = rpc_status.from_call(failure)
    if status is None:
        return None
    bad_request = error_details_pb2.BadRequest()
    if any(detail.Unpack(bad_request) for detail in status.details):
        violation = bad_request.field_violations[0]
        return InvalidArgumentError(violation.field, violation.description)
    return error_named(failure.code().name, status.message)


def error_named(status: str, message: str) -> TaskrecError:
    return _ERRORS.get(status, TaskrecError)(message)
