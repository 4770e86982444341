"""Connect to a network stream with PyAV, and name the cause of a failure."""

import errno
import ipaddress
import os
import socket
import time
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from recognizer.errors import InputError
from recognizer.sources import capture_thread
from recognizer.sources.base import public_name
from recognizer.sources.hls import open_hls
from recognizer.sources.tls import diagnose_handshake, resolve_ca_file
from recognizer.sources.video_decoder import find_video_stream

# A stream gets the options of every protocol, since a plain URL can redirect to one with TLS.
warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=r"recognizer\.sources")

SCHEMES = ("http", "https", "rtmp", "rtsp", "rtsps", "tcp", "udp")
TLS_PORTS = {"https": 443, "rtsps": 322}
PROBE_S = 0.5
"""How much of a stream is read to identify its contents. By default FFmpeg waits for audio that may never come."""
RTMP_TIMEOUT_S = 30.0
"""An RTMP server sends a new client no video until the next keyframe."""
_NO_VIDEO_CAUSE = "the server closed the connection without sending any video: check the path"
_CAUSES: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "it needs a valid user and password, as in {scheme}://user:password@…",
    av.HTTPForbiddenError: "this user may not see it (403)",
    av.HTTPNotFoundError: "the server has no stream at this path (404)",
    av.HTTPServerError: "the server has an internal error, or is busy (5xx)",
    av.InvalidDataError: "the response is not a video stream: check the port, and that this is not a web page",
    av.error.EOFError: _NO_VIDEO_CAUSE,
    ConnectionRefusedError: "the connection was refused: check the port, and that the camera's streaming is on",
}


def connect_to_stream(url: str, ca_file: str | Path | None) -> tuple[InputContainer, av.VideoStream]:
    """Return an open container and its video stream. Raises `InputError`. `ca_file` replaces the system's bundle."""
    name = public_name(url)
    scheme, _, address = url.partition("://")
    if (scheme := scheme.lower()) not in SCHEMES:
        raise InputError(f"{name}: a stream's address starts with one of {', '.join(SCHEMES)}")
    url, ca_file = f"{scheme}://{address}", resolve_ca_file(ca_file)
    timeout = RTMP_TIMEOUT_S if scheme == "rtmp" else capture_thread.TIMEOUT_S
    options = {"tls_verify": "1", "rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
    options |= {"ca_file": ca_file} if ca_file else {}
    if loopback_host := _get_loopback_host(url):
        _bypass_proxy(loopback_host)
        if scheme == "udp":
            options["localaddr"] = loopback_host  # FFmpeg would accept datagrams on every interface
    for probe_s in (PROBE_S, timeout) if scheme == "rtmp" else (PROBE_S,):  # RTMP may send only audio at first
        start_time = time.monotonic()
        try:
            container = _open_container(url, ca_file, options | {"analyzeduration": str(round(probe_s * 1e6))}, timeout)
        except av.FFmpegError as error:  # its own message includes the URL's password
            timeout_cause = f"no video came within {timeout:g} s: check the address, and that the camera is on"
            cause = timeout_cause if time.monotonic() - start_time >= timeout else _describe_error(error, url, ca_file)
            raise InputError(f"{name}: cannot open the stream: {cause}") from None
        if stream := find_video_stream(container):
            for other_stream in container.streams.video:
                if other_stream.index != stream.index:
                    other_stream.discard = av.stream.Discard.all  # do not download a playlist's other variants
            return container, stream
        container.close()
    raise InputError(f"{name}: cannot open the stream: it has no video that can be decoded")


def _open_container(url: str, ca_file: str | None, options: dict[str, str], timeout: float) -> InputContainer:
    """A playlist is recognized by its suffix, or else after FFmpeg has tried it: cameras accept few connections."""
    is_http = url.startswith("http")
    if is_http and ".m3u8" in url.lower() and (container := open_hls(url, ca_file, options)):
        return container
    try:
        container = av.open(url, "r", container_options=options, timeout=(timeout, capture_thread.TIMEOUT_S))
    except av.InvalidDataError, av.error.EOFError, av.error.OSError:
        if is_http and (container := open_hls(url, ca_file, options)):
            return container
        raise
    if container.format.name == "hls" and (hls_container := open_hls(url, ca_file, options)):
        container.close()
        return hls_container
    return container


def _get_loopback_host(url: str) -> str | None:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        if host == "localhost" or host.endswith(".localhost") or ipaddress.ip_address(host).is_loopback:
            return host
    return None


def _bypass_proxy(host: str) -> None:
    """Add `host` to `no_proxy`. It is the only setting that reaches all of FFmpeg's nested connections."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    has_proxy = any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ)
    if has_proxy:
        os.environ["no_proxy"] = hosts if host in hosts.split(",") or hosts == "*" else f"{hosts},{host}".lstrip(",")


def _describe_error(error: av.FFmpegError, url: str, ca_file: str | None) -> str:
    if cause := next((cause for error_type, cause in _CAUSES.items() if isinstance(error, error_type)), None):
        return cause.format(scheme=url.partition(":")[0])
    default_cause = _NO_VIDEO_CAUSE if error.errno == errno.EIO else str(error.strerror).lower()
    return _diagnose_connection(url, ca_file) or default_cause


def _diagnose_connection(url: str, ca_file: str | None) -> str | None:
    """FFmpeg reports an unknown host and every TLS failure as EIO. Repeating the connection distinguishes them."""
    try:
        parts = urlsplit(url)
        address = parts.hostname or "", parts.port or TLS_PORTS.get(parts.scheme, 0)
        socket.getaddrinfo(*address)
        if parts.scheme in TLS_PORTS:
            return diagnose_handshake(address, parts.scheme, ca_file, capture_thread.TIMEOUT_S)
    except socket.gaierror:
        return "no host of that name was found"
    except OSError:
        pass
    except ValueError:
        return "the address is malformed: in a password, write / as %2F, # as %23 and ? as %3F"
    return None
