"""Claims a port before the slow work of starting, so that a busy one is reported at once."""

import socket

from taskrec.errors import FailedPreconditionError
from taskrec.rpc.addresses import join_address, split_address


def reserve(address: str) -> socket.socket:
    """Binds without listening: callers are still refused, and so is a second server, but workers are not."""
    try:
        family, kind, _, _, where = min(socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise FailedPreconditionError(f"cannot listen on {address}: unknown host") from None
    reserved = socket.socket(family, kind)
    try:
        # To listen without SO_REUSEPORT fails on a port in use, even one whose holder would share it.
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(where)
            probe.listen()
            where = probe.getsockname()
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(where)
    except OSError as error:
        reserved.close()
        raise FailedPreconditionError(f"cannot listen on {address}: {error.strerror}") from None
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return reserved


def address_of(reserved: socket.socket) -> str:
    return join_address(*reserved.getsockname()[:2])
