"""Reads and checks the server's TLS files, for any transport to use."""

import ssl
from dataclasses import dataclass, field

from loe_serve.errors import DataError
from loe_serve.service.runtime.settings import Settings


@dataclass(frozen=True)
class TlsFiles:
    """The contents of the server's PEM files."""

    key: bytes = field(repr=False)
    certificate_chain: bytes
    client_authorities: bytes | None
    """If present, a client must show a certificate that one of these has signed."""
    context: ssl.SSLContext = field(repr=False, compare=False)
    """The same files, ready for a Python server."""


def read_tls_files(settings: Settings) -> TlsFiles | None:
    """Read the files that the settings name, or return None if TLS is off."""
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert and key):
        return None
    authorities = client_ca.read_bytes() if client_ca else None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A resumed session skips the check of a certificate, whose authority may have been withdrawn.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    files = TlsFiles(key.read_bytes(), cert.read_bytes(), authorities, context)
    # Check them here, because gRPC would report a bad file only as a port that it cannot open.
    try:
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise DataError(f"{cert} and {key} are not a PEM certificate and its plain key") from None
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except ssl.SSLError:
            raise DataError(f"{client_ca} holds no PEM certificate") from None
    return files
