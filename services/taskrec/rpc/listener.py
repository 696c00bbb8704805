"""Puts a dispatcher on a gRPC port."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from tempfile import TemporaryDirectory, gettempdir
from threading import Thread
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from taskrec.call import Call
from taskrec.errors import CancelledError, FailedPreconditionError, InvalidArgumentError, TaskrecError
from taskrec.rpc.backlog import Backlog, is_marker
from taskrec.rpc.conveyor import Conveyor
from taskrec.rpc.dispatch import Dispatcher, new_call
from taskrec.rpc.health import add_reflection, reporting_health
from taskrec.rpc.lanes import OverloadedError
from taskrec.rpc.methods import MESSAGE_LIMITS, REQUEST_ID_HEADER, SERVICES, Method
from taskrec.rpc.open_call import Headers, Route
from taskrec.rpc.remote import CHANNEL_OPTIONS, Remote
from taskrec.rpc.status import status_of

SERVER_OPTIONS = [
    *MESSAGE_LIMITS,
    # Pings find a caller that vanished in mid-stream, and so free its place.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # Past these the core cancels calls with no reason given, so they leave room to refuse a burst properly.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
]
NO_DEADLINE = 1e9
REFUSING_THREADS = 8
SHORT_METHODS = ("Recommend", "PredictDemands", "RankItems")


@contextmanager
def listening(
    dispatcher: Dispatcher,
    address: str | None,
    *,
    tls: grpc.ServerCredentials | None = None,
    relayed: Mapping[str, Remote],
    share_port: bool = False,
    drain_seconds: float,
) -> Iterator[str]:
    """Serves until the block ends, and then lets the calls under way finish.

    Yields a second address, for this user's processes alone: a socket in a private folder, without TLS.
    """
    # The server's own threads are left to health checks, so that no load can starve those.
    options = [*SERVER_OPTIONS, ("grpc.so_reuseport", int(share_port))]
    server: Any = grpc.server(ThreadPoolExecutor(2, "health"), options=options)
    threads = ThreadPoolExecutor(sum(dispatcher.limits.values()) + REFUSING_THREADS, "call")
    with ExitStack() as stack:
        short = None if len(gettempdir()) < 80 else "/tmp"  # A socket's path holds about 100 bytes.
        private = f"unix:{stack.enter_context(TemporaryDirectory(prefix='taskrec-', dir=short))}/s"
        for where, credentials in {private: None, **({address: tls} if address else {})}.items():
            try:
                server.add_secure_port(where, credentials) if credentials else server.add_insecure_port(where)
            except RuntimeError:
                raise FailedPreconditionError(f"cannot listen on {where}") from None
        to_self = stack.enter_context(grpc.insecure_channel(private, CHANNEL_OPTIONS))
        stack.callback(threads.shutdown, wait=False)
        # A call that waits for another process should not keep the next one waiting too.
        in_turn = threads
        if not any(SERVICES[name].full_name in relayed for name in ("prediction", "recommendation")):
            in_turn = conveyor = Conveyor(threads)
            stack.callback(conveyor.stop)
        handlers: dict[str, dict[str, Any]] = defaultdict(dict)
        for path, route in dispatcher.routes.items():
            backlog = Backlog(to_self, path, route.lane.limit)
            pool = in_turn if route.method.name in SHORT_METHODS else threads
            handlers[route.method.service][route.method.name] = _handler(dispatcher, route, backlog, pool)
        for service, methods in handlers.items():
            # A registered method has its own queue in gRPC's core, so a flood of one delays no other.
            server.add_registered_method_handlers(service, methods)
        add_reflection(server, handlers)
        stack.callback(server.stop, None)
        stack.callback(lambda: server.stop(drain_seconds).wait())
        stack.enter_context(reporting_health(server, handlers, relayed))
        server.start()
        yield private


def _handler(dispatcher: Dispatcher, route: Route, backlog: Backlog, threads: ThreadPoolExecutor) -> Any:
    """Takes every request as a stream, which is the same on the wire, so that a refused one is never read."""
    method = route.method

    def requests(call: Call, messages: Iterator[bytes]) -> Iterator[Any]:
        if method.takes_stream:
            messages = _interruptible(call, messages)
        return _requests(method, messages, backlog.is_too_long())

    def answer(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        call, headers = _begin(context)
        try:
            return dispatcher.answer(route, call, headers, requests(call, messages))
        except TaskrecError as error:
            _abort(context, call, error)

    def stream(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
        call, headers = _begin(context)
        try:
            yield from dispatcher.stream(route, call, headers, requests(call, messages))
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
    if is_marker(headers):
        context.abort(grpc.StatusCode.ABORTED, "the marker came through")
    call = new_call(headers, remaining if remaining < NO_DEADLINE else None)
    call.is_active, call.cancel = context.is_active, context.cancel
    call.on_end = lambda callback: context.add_callback(callback) or callback()
    context.set_trailing_metadata(((REQUEST_ID_HEADER, call.request_id),))
    return call, headers


def _requests(method: Method, messages: Iterator[bytes], overloaded: bool) -> Iterator[Any]:
    if overloaded:
        raise OverloadedError
    try:
        yield from map(method.request.FromString, messages)
    except DecodeError:
        raise InvalidArgumentError("request", f"is not a valid {method.request.__name__}") from None
    except grpc.RpcError:
        raise CancelledError("the caller left") from None


def _interruptible(call: Call, messages: Iterator[bytes]) -> Iterator[bytes]:
    """Reads on another thread: only a cancellation, which tells the caller nothing, ends gRPC's read."""
    wanted: SimpleQueue[bool] = SimpleQueue()
    arrived: SimpleQueue[bytes | Exception | None] = SimpleQueue()

    def read() -> None:
        try:
            while wanted.get():
                if (message := next(messages, None)) is None:
                    # gRPC may first report a caller that vanished as one that finished. A second read tells.
                    next(messages, None)
                arrived.put(message)
            arrived.put(grpc.RpcError())
        except grpc.RpcError as failure:
            arrived.put(failure)

    call.fail_request = arrived.put
    call.on_end(partial(wanted.put, False))
    Thread(target=read, name="stream", daemon=True).start()
    while True:
        wanted.put(True)
        if (message := arrived.get()) is None:
            return
        if isinstance(message, Exception):
            raise message
        yield message


def _abort(context: grpc.ServicerContext, call: Call, error: TaskrecError) -> None:
    status = status_of(error)
    context.set_trailing_metadata((*status.trailing_metadata, (REQUEST_ID_HEADER, call.request_id)))
    context.abort(status.code, status.details)
