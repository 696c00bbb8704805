"""Puts a dispatcher on a gRPC port, beside health checks and reflection."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from taskrec.errors import CancelledError, FailedPreconditionError, InvalidArgumentError, TaskrecError
from taskrec.rpc.call import Call
from taskrec.rpc.dispatch import Dispatcher, Headers, Route, new_call
from taskrec.rpc.methods import MESSAGE_LIMITS, REQUEST_ID_HEADER, Method
from taskrec.rpc.remote import Remote
from taskrec.rpc.status import status_of

SERVER_OPTIONS = [
    *MESSAGE_LIMITS,
    # Pings find a caller that vanished in mid-stream, and so free its place.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]
NO_DEADLINE = 1e9
REFUSING_THREADS = 8


@contextmanager
def listening(
    dispatcher: Dispatcher,
    address: str,
    *,
    tls: grpc.ServerCredentials | None,
    relayed: Mapping[str, Remote],
    share_port: bool,
    drain_seconds: float,
) -> Iterator[None]:
    """Serves until the block ends, and then lets the calls under way finish."""
    # The server's own threads are left to health checks, so that no load can starve those.
    server = grpc.server(
        ThreadPoolExecutor(2, "health"), options=[*SERVER_OPTIONS, ("grpc.so_reuseport", share_port)]
    )
    threads = ThreadPoolExecutor(sum(dispatcher.limits.values()) + REFUSING_THREADS, "call")
    handlers: dict[str, dict[str, Any]] = {}
    for route in dispatcher.routes.values():
        handlers.setdefault(route.method.service, {})[route.method.name] = _handler(
            dispatcher, route, threads
        )
    checks = health.HealthServicer()
    for service, methods in handlers.items():
        # A registered method has its own queue in gRPC's core, so a flood of one delays no other.
        server.add_registered_method_handlers(service, methods)  # type: ignore[attr-defined]
        checks.set(service, _health(service not in relayed))
    server.add_registered_method_handlers(health.SERVICE_NAME, _health_handlers(checks))  # type: ignore[attr-defined]
    names = [*handlers, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(names), server)
    try:
        server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise FailedPreconditionError(f"cannot listen on {address}; is something else using it?") from None
    server.start()
    stopping = Event()
    for service, remote in relayed.items():
        Thread(target=_follow, args=(checks, service, remote, stopping), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
        checks.enter_graceful_shutdown()
        try:
            server.stop(drain_seconds).wait()
        finally:
            server.stop(None)
            threads.shutdown(wait=False)


def _handler(dispatcher: Dispatcher, route: Route, threads: ThreadPoolExecutor) -> Any:
    """Takes every request as a stream, which is the same on the wire, so that a refused one is never read."""
    method = route.method

    def answer(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        call, headers = _begin(context)
        try:
            return dispatcher.answer(route, call, headers, _requests(method, messages))
        except TaskrecError as error:
            _abort(context, call, error)

    def stream(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
        call, headers = _begin(context)
        try:
            yield from dispatcher.stream(route, call, headers, _requests(method, messages))
        except TaskrecError as error:
            _abort(context, call, error)

    behaviour: Any = stream if method.gives_stream else answer
    behaviour.experimental_thread_pool = threads
    kind = (
        grpc.stream_stream_rpc_method_handler if method.gives_stream else grpc.stream_unary_rpc_method_handler
    )
    return kind(behaviour, response_serializer=method.response.SerializeToString)


def _begin(context: grpc.ServicerContext) -> tuple[Call, Headers]:
    headers, remaining = dict(context.invocation_metadata()), context.time_remaining()
    call = new_call(headers, remaining if remaining < NO_DEADLINE else None)
    call.is_active = context.is_active
    call.on_end = lambda callback: context.add_callback(callback) or callback()
    context.set_trailing_metadata(((REQUEST_ID_HEADER, call.request_id),))
    return call, headers


def _requests(method: Method, messages: Iterator[bytes]) -> Iterator[Any]:
    try:
        yield from map(method.request.FromString, messages)
        # gRPC may first report a caller that vanished as one that finished. A second read tells them apart.
        next(messages, None)
    except DecodeError:
        raise InvalidArgumentError("request", f"is not a valid {method.request.__name__}") from None
    except grpc.RpcError:
        raise CancelledError("the caller left") from None


def _abort(context: grpc.ServicerContext, call: Call, error: TaskrecError) -> None:
    status = status_of(error)
    context.set_trailing_metadata((*status.trailing_metadata, (REQUEST_ID_HEADER, call.request_id)))
    context.abort(status.code, status.details)


def _health(serving: bool) -> Any:
    return HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING


def _health_handlers(checks: health.HealthServicer) -> dict[str, Any]:
    codecs = HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
    return {
        "Check": grpc.unary_unary_rpc_method_handler(checks.Check, *codecs),
        "Watch": grpc.unary_stream_rpc_method_handler(checks.Watch, *codecs),
    }


def _follow(checks: health.HealthServicer, service: str, remote: Remote, stopping: Event) -> None:
    """Keeps a relayed service's health as that of the process behind it."""
    was = None
    with suppress(ValueError):  # The channel closes when the server has stopped.
        while not stopping.is_set():
            if (serving := remote.is_serving()) != was:
                checks.set(service, _health(was := serving))
            stopping.wait(1 if serving else 0.2)


class _Reflection(reflection.ReflectionServicer):
    """Tools keep its stream open, so it has threads of its own."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.ServerReflectionInfo = partial(super().ServerReflectionInfo)  # type: ignore[method-assign]
        self.ServerReflectionInfo.experimental_thread_pool = ThreadPoolExecutor(16, "reflection")  # type: ignore[attr-defined]
