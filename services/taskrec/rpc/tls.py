"""TLS credentials from PEM files, checked first, as gRPC reports a bad file only as a failed connection."""

import ssl
from pathlib import Path

import grpc

from taskrec.errors import InvalidArgumentError


def channel_credentials(
    ca: Path | None = None, cert: Path | None = None, key: Path | None = None
) -> grpc.ChannelCredentials:
    """Trusts `ca`, or else the public authorities. Presents `cert` to a server that asks for one."""
    return grpc.ssl_channel_credentials(
        _authority("tls_ca", ca), *(_identity(cert, key) if cert or key else ())
    )


def server_credentials(cert: Path | None, key: Path | None, client_ca: Path | None) -> grpc.ServerCredentials:
    """With `client_ca`, every caller must present a certificate that it signed."""
    clients = _authority("tls_client_ca", client_ca)
    return grpc.ssl_server_credentials([_identity(cert, key)], clients, require_client_auth=bool(clients))


def _identity(cert: Path | None, key: Path | None) -> tuple[bytes, bytes]:
    if not cert or not key:
        raise InvalidArgumentError(
            "tls_key" if cert else "tls_cert", "is missing; TLS needs a certificate and its key"
        )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        problem = f"{cert} and {key} must be a PEM certificate and its unencrypted key ({error.strerror})"
        raise InvalidArgumentError("tls_cert", problem) from None
    return key.read_bytes(), cert.read_bytes()


def _authority(setting: str, path: Path | None) -> bytes | None:
    if not path:
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError as error:
        raise InvalidArgumentError(setting, f"{path} must hold PEM certificates ({error.strerror})") from None
    return path.read_bytes()
