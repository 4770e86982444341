"""HTTP Live Streaming.

FFmpeg does not pass `ca_file` on from a playlist to its segments, so over https Python downloads them.
"""

import io
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from urllib import request
from urllib.parse import unquote, urlsplit

import av
from av.container import InputContainer

from recognizer.sources import capture_thread
from recognizer.sources.tls import create_ssl_context

READ_TIMEOUT_S = 12.0
"""Longer than the wait for a live playlist's next segment, which usually lasts 2 to 10 s."""
MAX_DOWNLOAD_BYTES = 2**28
_SIGNATURE = b"#EXTM3U"
_OPTIONS = {"live_start_index": "-2"}
"""One segment plays while the next is published. FFmpeg's default adds a further segment of latency."""


def open_hls(url: str, ca_file: str | None, options: Mapping[str, str]) -> InputContainer | None:
    """Open the playlist at `url`, or return None if none can be downloaded from there. Raises `FFmpegError`."""
    try:
        downloader = _Downloader(url, ca_file)
        with downloader.open_url(downloader.url) as response:
            if response.read(len(_SIGNATURE)) != _SIGNATURE:
                return None
            final_url = response.url
    except OSError, ValueError, HTTPException:
        return None
    options = {**options, **_OPTIONS}
    if not final_url.startswith("https:"):
        return av.open(url, "r", "hls", container_options=options, timeout=READ_TIMEOUT_S)
    options["http_persistent"] = "0"  # it works only with FFmpeg's own connections
    return av.open(
        final_url, "r", "hls", container_options=options, timeout=READ_TIMEOUT_S, io_open=downloader.download_resource
    )


class _Downloader:
    """An HTTP client that verifies with `ca_file`, and sends the credentials in `url` only to that URL's origin."""

    def __init__(self, url: str, ca_file: str | None) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        self.url = parts._replace(netloc=host).geturl()
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            origin = f"{parts.scheme}://{host}/"
            passwords.add_password(None, origin, unquote(parts.username), unquote(parts.password or ""))
        self._opener = request.build_opener(
            request.HTTPSHandler(context=create_ssl_context(ca_file)),
            request.HTTPBasicAuthHandler(passwords),
            request.HTTPDigestAuthHandler(passwords),
        )

    def open_url(self, url: str, headers: Mapping[str, str] | None = None) -> HTTPResponse:
        if not url.startswith(("http://", "https://")):
            raise ValueError("a playlist may list only http and https URLs")
        response: HTTPResponse = self._opener.open(
            request.Request(url, headers=dict(headers or {})), timeout=capture_thread.TIMEOUT_S
        )
        return response

    def download_resource(self, url: str, _flags: int, options: Mapping[str, str]) -> io.BytesIO:
        """PyAV's `io_open` callback. A failed download is empty, so that FFmpeg skips to the next segment."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        with suppress(OSError, ValueError, HTTPException), self.open_url(url, headers) as response:
            return io.BytesIO(response.read(MAX_DOWNLOAD_BYTES))
        return io.BytesIO()
