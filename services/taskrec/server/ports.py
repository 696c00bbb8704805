"""Claims a port before the slow work of starting, so that a busy one is reported at once."""

import socket

from taskrec.errors import FailedPreconditionError
from taskrec.rpc.addresses import join_address, split_address


def reserve(address: str) -> socket.socket:
    """Binds without listening: callers are still refused, and so is a second server."""
    reserved = None
    try:
        family, kind, _, _, where = min(socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM))
        reserved = socket.socket(family, kind)
        # Without SO_REUSEPORT this fails on a port in use, even one whose holder would share it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(where)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    except (OSError, UnicodeError) as error:
        if reserved:
            reserved.close()
        cause = error.strerror if isinstance(error, OSError) else "it is not a host name"
        raise FailedPreconditionError(f"cannot listen on {address}: {cause}") from None
    return reserved


def address_of(reserved: socket.socket) -> str:
    return join_address(*reserved.getsockname()[:2])
