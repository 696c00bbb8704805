"""The Python SDK of taskrec: send events, train, and ask what a visitor wants next."""

from taskrec_client.aio import AsyncClient, AsyncJob, AsyncPages
from taskrec_client.blocking import Client, Job, Pages
from taskrec_client.channel import Tls
from taskrec_client.errors import (
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    JobFailedError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    TaskrecError,
    UnauthenticatedError,
    UnavailableError,
)

__all__ = [
    "AsyncClient",
    "AsyncJob",
    "AsyncPages",
    "CancelledError",
    "Client",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "Job",
    "JobFailedError",
    "NotFoundError",
    "Pages",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "TaskrecError",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
]
