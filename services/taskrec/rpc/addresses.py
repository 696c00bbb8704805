"""Addresses, written HOST:PORT. An IPv6 host stands in brackets."""

import socket
from ipaddress import ip_address


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    bare = host.removeprefix("[").removesuffix("]")
    if not bare or "/" in host or (":" in bare and bare == host) or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"must be HOST:PORT, such as 127.0.0.1:50051, not {address!r}")
    return bare, int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach the address. A name that does not resolve is taken to be far."""
    try:
        found = socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False
    return all(ip_address(entry[4][0]).is_loopback for entry in found)
