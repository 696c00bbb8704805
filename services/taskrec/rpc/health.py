"""The standard health and reflection services. Neither needs a key."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from taskrec.rpc.remote import Remote

_STATUS = {True: HealthCheckResponse.SERVING, False: HealthCheckResponse.NOT_SERVING}


@contextmanager
def reporting_health(server: Any, services: Collection[str], relayed: Mapping[str, Remote]) -> Iterator[None]:
    """A relayed service is as healthy as the process behind it. None is healthy once the block ends."""
    checks, stopping = health.HealthServicer(), Event()
    codecs = HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
    handlers = {
        "Check": grpc.unary_unary_rpc_method_handler(checks.Check, *codecs),
        "Watch": grpc.unary_stream_rpc_method_handler(checks.Watch, *codecs),
    }
    server.add_registered_method_handlers(health.SERVICE_NAME, handlers)
    for service in services:
        checks.set(service, _STATUS[service not in relayed])

    def follow(service: str, remote: Remote) -> None:
        was = False
        with suppress(ValueError):  # The channel closes when the server has stopped.
            while not stopping.is_set():
                if (serving := remote.is_serving()) != was:
                    checks.set(service, _STATUS[was := serving])
                stopping.wait(1 if serving else 0.2)

    for peer in relayed.items():
        Thread(target=follow, args=peer, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
        checks.enter_graceful_shutdown()


def add_reflection(server: grpc.Server, services: Collection[str]) -> None:
    servicer: Any = reflection.ReflectionServicer([*services, health.SERVICE_NAME, reflection.SERVICE_NAME])
    # Tools keep its stream open, so it has threads of its own.
    servicer.ServerReflectionInfo = partial(servicer.ServerReflectionInfo)
    servicer.ServerReflectionInfo.experimental_thread_pool = ThreadPoolExecutor(16, "reflection")
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(servicer, server)  # type: ignore[no-untyped-call]
