"""Lets each method be written once, as a description of a call that either client carries out.

The decorators only hand the description to the client. The classes under TYPE_CHECKING tell a type
checker that a method blocks on a `Client` and is awaited on an `AsyncClient`.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import grpc

from taskrec_client.channel import Options, Tls, target_of
from taskrec_client.errors import invalid
from taskrec_client.v1 import (
    access_pb2_grpc,
    gateway_pb2_grpc,
    ingestion_pb2_grpc,
    mining_pb2,
    mining_pb2_grpc,
    prediction_pb2_grpc,
    recommendation_pb2_grpc,
)

P = ParamSpec("P")
R = TypeVar("R")
Page = TypeVar("Page")

LONG = 3600.0
"""The least deadline, in seconds, of a call whose work grows with the dataset."""


@dataclass(slots=True)
class Call(Generic[R]):
    method: Any
    request: Any
    field: str = ""
    """The part of the response that the caller gets. Empty means all of it."""
    timeout: float | None = None
    """None means the client's."""

    def result(self, response: Any) -> R:
        return getattr(response, self.field) if self.field else response  # type: ignore[no-any-return]


class Listing(Call[Iterable[R]], Generic[R, Page]):
    """A call whose `field` holds one page of items."""

    def after(self, page: Any) -> Call[Page] | None:
        """The call for the next page, held to the model version that gave this one."""
        if not page.next_page_token:
            return None
        request = copy.copy(self.request)
        request.page_token = page.next_page_token
        if hasattr(page, "version"):
            request.version = page.version
        return Call(self.method, request)


class Connection:
    """What both clients hold: a channel, its stubs, and what every call carries."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        dataset: str = "",
        *,
        api_key: str | None = None,
        tls: Tls | bool = False,
        timeout: float = 30.0,
        connections: int = 1,
    ) -> None:
        """`address` is HOST:PORT, or several with commas between. `timeout` is each call's, in seconds.

        A connection reaches one of a server's workers, so give several `connections` for each worker.
        """
        if connections < 1:
            raise invalid("connections", "must be at least 1")
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise invalid("api_key", "holds characters that no key has")
        self.dataset, self.timeout = dataset, timeout
        self._metadata = (("authorization", f"Bearer {key}"),) if key else None
        credentials = (Tls() if tls is True else tls).credentials() if tls else None
        target, options = target_of(address)
        self._channels = [self._open(target, options, credentials) for _ in range(connections)]
        self._channel = channel = self._channels[0]
        self._gateways = cycle([gateway_pb2_grpc.GatewayServiceStub(one) for one in self._channels])
        self._access = access_pb2_grpc.AccessServiceStub(channel)
        self._ingestion = ingestion_pb2_grpc.IngestionServiceStub(channel)
        self._mining = mining_pb2_grpc.MiningServiceStub(channel)
        self._prediction = prediction_pb2_grpc.PredictionServiceStub(channel)
        self._recommendation = recommendation_pb2_grpc.RecommendationServiceStub(channel)

    def _open(self, target: str, options: Options, credentials: grpc.ChannelCredentials | None) -> Any:
        raise NotImplementedError

    def using(self, *, dataset: str | None = None, timeout: float | None = None) -> Self:
        """A client on the same connection, with another dataset or timeout."""
        other = copy.copy(self)
        other.dataset = self.dataset if dataset is None else dataset
        other.timeout = self.timeout if timeout is None else timeout
        return other

    def _long(self, method: Any, request: Any, field: str = "") -> Call[Any]:
        return Call(method, request, field, max(self.timeout, LONG))


def _carried_out_by(runner: str) -> Any:
    def decorate(describe: Any) -> Any:
        @functools.wraps(describe)
        def method(client: Connection, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(client, runner)(describe(client, *args, **kwargs))

        return method

    return decorate


if TYPE_CHECKING:
    from taskrec_client.aio import AsyncClient, AsyncJob, AsyncPages
    from taskrec_client.blocking import Client, Job, Pages

    Blocking = TypeVar("Blocking")
    Async = TypeVar("Async")
    Later = Coroutine[Any, Any, R]
    Describe = Callable[Concatenate[Any, P], R]

    class Method(Generic[P, Blocking, Async]):
        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, Blocking]: ...
        @overload
        def __get__(self, client: AsyncClient, owner: type) -> Callable[P, Async]: ...
        def __get__(self, client: object, owner: type) -> object: ...

    def unary(describe: Describe[P, Call[R]]) -> Method[P, R, Later[R]]: ...
    def paged(
        describe: Describe[P, Listing[R, Page]],
    ) -> Method[P, Pages[R, Page], Later[AsyncPages[R, Page]]]: ...
    def streamed(describe: Describe[P, Call[R]]) -> Method[P, Iterator[R], AsyncIterator[R]]: ...
    def as_job(describe: Describe[P, Call[mining_pb2.Job]]) -> Method[P, Job, Later[AsyncJob]]: ...

else:
    unary, paged, streamed, as_job = map(_carried_out_by, ("_unary", "_paged", "_streamed", "_as_job"))
