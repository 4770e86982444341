"""The certificates that a camera is verified against, and the reasons why verification fails."""

import os
import socket
import ssl
import sys
from pathlib import Path

from recognizer.errors import InputError

LINUX_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def resolve_ca_file(ca_file: str | Path | None) -> str | None:
    """Validate `ca_file`, or else find the system's bundle, which FFmpeg does not find by itself on Linux."""
    if ca_file:
        try:
            create_ssl_context(os.fspath(ca_file))
        except OSError:
            raise InputError(f"--ca-file {ca_file}: not a readable PEM certificate") from None
        return os.fspath(ca_file)
    if sys.platform != "linux":
        return None
    bundles = (os.environ.get("SSL_CERT_FILE"), *LINUX_BUNDLES, ssl.get_default_verify_paths().cafile)
    return next((bundle for bundle in bundles if bundle and Path(bundle).is_file()), None)


def create_ssl_context(ca_file: str | None) -> ssl.SSLContext:
    """Return a client context that accepts the certificates that FFmpeg accepts."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # cameras' certificates lack extensions that RFC 5280 requires
    return context


def diagnose_handshake(address: tuple[str, int], scheme: str, ca_file: str | None, timeout: float) -> str | None:
    """Return why the TLS handshake with `address` fails, or None. Raises `OSError` if it cannot connect."""
    context = create_ssl_context(ca_file)
    try:
        _fetch_certificate(address, context, timeout)
    except ssl.SSLCertVerificationError as error:
        reason = error.verify_message.rstrip(".")
        hint = "renew it" if "expired" in reason else "give it as --ca-file"
        if "mismatch" in reason:
            context.check_hostname = False
            if "subjectAltName" not in _fetch_certificate(address, context, timeout):
                return f"its certificate has no subjectAltName: issue one whose subjectAltName lists {address[0]}"
            hint = "use a name or address that its subjectAltName lists"
        return f"its certificate is not trusted ({reason}): {hint}"
    except ssl.SSLError:
        return f"no secure connection could be made: check the port, or try {scheme[:-1]}://"
    if ca_file and sys.platform == "win32":
        return f"Windows uses only its own certificate store: run certutil -user -addstore Root {ca_file}"
    return None


def _fetch_certificate(address: tuple[str, int], context: ssl.SSLContext, timeout: float) -> dict[str, object]:
    with (
        socket.create_connection(address, timeout) as connection,
        context.wrap_socket(connection, server_hostname=address[0]) as tls_connection,
    ):
        return dict(tls_connection.getpeercert() or {})
