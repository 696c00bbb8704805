import socket
from contextlib import suppress
from itertools import count
from threading import Thread

import pytest

from taskrec.demo import DIRECTORY, generate_events
from taskrec_client import Client

NUMBERS = count()


@pytest.fixture
def client(one_process):
    """The SDK does not know how many processes answer it, so one form is enough here."""
    with Client(one_process, dataset=f"sdk-{next(NUMBERS)}") as client:
        yield client


@pytest.fixture(scope="session")
def trained(one_process):
    with Client(one_process, dataset="sdk-trained") as client:
        client.set_directory(DIRECTORY)
        client.ingest(generate_events(300))
        client.train(min_support=0.02, max_length=3).wait()
        yield client


class FlakyLink:
    """Relays to a server, and cuts the first connection once `is_due(bytes sent so far)` holds.

    It checks as an answer comes back, and drops that answer, so the server has done work that the client
    never hears of. With `outward`, it checks and cuts on the way to the server instead.
    """

    def __init__(self, upstream, is_due, outward=False):
        host, _, port = upstream.rpartition(":")
        self._upstream, self._is_due, self._outward = (host, int(port)), is_due, outward
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.cuts = self.sent = self.connections = 0
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._upstream)
                self.connections += 1
                Thread(target=self._relay, args=(near, far, True), daemon=True).start()
                Thread(target=self._relay, args=(far, near, False), daemon=True).start()

    def _relay(self, source, sink, outward):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                self.sent += len(data) * outward
                if not self.cuts and outward == self._outward and self._is_due(self.sent):
                    self.cuts += 1
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def flaky(one_process):
    links = []

    def make(is_due, **options):
        links.append(FlakyLink(one_process, is_due, **options))
        return links[-1]

    yield make
    for link in links:
        link.close()
