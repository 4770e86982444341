"""A reverse proxy in front of a model's API, which adds notes to chats and passes everything else through."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, closing
from functools import partial

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from hci.auth import InvalidTokenError
from hci.chat import providers
from hci.chat.authenticator import Authenticator
from hci.chat.note_injection import NoteInjector, ReplyRecorder
from hci.chat.ownership import NotOwnerError, OwnerDatabaseError, OwnerStore
from hci.chat.replies import LineBuffer

MAX_REQUEST_MB = 64
CONNECT_TIMEOUT_S = 10
KEEPALIVE_TIMEOUT_S = 4  # most model servers close an idle connection after five seconds

NOTE_HEADER = "Hci-Note"
STREAM_CONTENT_TYPES = ("text/event-stream", "application/x-ndjson")
FORWARDED_HEADER_PREFIXES = ("user-agent", "idempotency-key", "http-referer", "openai-", "anthropic-", "x-")
FIXED_REQUEST_HEADERS = {"content-type": "application/json", "accept-encoding": "identity"}
DROPPED_RESPONSE_HEADER_PREFIXES = (
    *("connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding"),
    *("date", "server", "alt-svc", "set-cookie", "access-control-"),
)


class Proxy:
    """Serves callers that `authenticator` accepts. `upstream` is a validated base URL, and `upstream_key` its key."""

    def __init__(
        self,
        upstream: str,
        *,
        upstream_key: str | None,
        authenticator: Authenticator,
        injector: NoteInjector,
        owners: OwnerStore,
    ) -> None:
        self._upstream, self._upstream_key = upstream, upstream_key
        self._authenticator, self._injector, self._owners = authenticator, injector, owners

    def serve(self, listener: socket.socket, ssl_context: ssl.SSLContext | None = None) -> None:
        """Serve on `listener` until interrupted. A caller that disconnects cancels its upstream request."""
        app = web.Application(middlewares=[self._guard_request], client_max_size=MAX_REQUEST_MB << 20)
        app.cleanup_ctx.append(self._manage_resources)
        app.on_response_prepare.append(_add_cors_headers)
        for path in providers.CHAT_ROUTES:
            app.router.add_post(path, self._handle_request)
        for path, methods in providers.AUXILIARY_ROUTES.items():
            for method in methods:
                app.router.add_route(method, path, self._handle_request)
        web.run_app(
            app,
            sock=listener,
            ssl_context=ssl_context,
            handler_cancellation=True,
            shutdown_timeout=0.5,
            access_log=None,
            print=None,
        )

    async def _manage_resources(self, _app: web.Application) -> AsyncIterator[None]:
        poller = asyncio.create_task(self._injector.poll_erasures())
        with closing(self._owners):
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_TIMEOUT_S),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),  # the caller sets the overall timeout
                cookie_jar=aiohttp.DummyCookieJar(),
            ) as self._session:
                yield
        poller.cancel()

    @web.middleware
    async def _guard_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method == "OPTIONS":
            return web.Response(status=204)
        build_error = partial(_build_error, request)
        try:
            self._get_token(request)
            if (request.content_length or 0) > request.client_max_size:
                raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length or 0)
            return await handler(request)
        except InvalidTokenError:
            return build_error(401, "invalid_api_key", "wrong, expired or missing API key: use what `hci token` prints")
        except NotOwnerError as error:
            text = f"id {str(error)[:100]!r} was not created through this proxy with this session's key"
            return build_error(404, "not_found", text)
        except OwnerDatabaseError as error:
            return build_error(503, "owner_database_unavailable", str(error))
        except web.HTTPRequestEntityTooLarge:
            return build_error(413, "request_too_large", f"a request may be {MAX_REQUEST_MB} MB at most")
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            routes = f"POST {', '.join(providers.CHAT_ROUTES)}, and the auxiliary routes that docs/chatbots.md lists"
            return build_error(error.status, "unknown_url", f"only these are served: {routes}")
        except aiohttp.ClientError as error:
            return build_error(502, "upstream_unavailable", f"no answer from {self._upstream} ({type(error).__name__})")

    def _get_token(self, request: web.Request) -> str:
        """Return the hub token that the caller sent as its API key, or raise `InvalidTokenError`."""
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        keys = (
            bearer if scheme.lower() == "bearer" else "",
            request.headers.get("X-Api-Key"),
            request.query.get("token"),
        )
        for key in keys:
            if key and self._authenticator.is_valid(key.strip()):
                return key.strip()
        raise InvalidTokenError

    async def _handle_request(self, request: web.Request) -> web.StreamResponse:
        token = self._get_token(request)
        grant, body, path = self._authenticator.get_grant(token), await request.read(), request.path
        if path.startswith(providers.STORAGE_PATH_PREFIXES):
            try:
                self._owners.check_request(grant, request.match_info.get("id"), body)
            except ValueError as error:
                return _build_error(request, 400, "invalid_json", f"invalid request body: {error}")
        recorder: ReplyRecorder | None = None
        if dialect := providers.CHAT_ROUTES.get(path) or providers.TOKEN_COUNT_ROUTES.get(path):
            note_setting = request.headers.get(NOTE_HEADER, "on").lower()
            if note_setting not in ("on", "off"):
                return _build_error(request, 400, "invalid_header", f"the {NOTE_HEADER} header must be on or off")
            is_exempt, is_dry_run = note_setting == "off", path not in providers.CHAT_ROUTES
            body, recorder = await self._injector.edit_request(
                body, dialect, grant.session, is_exempt=is_exempt, is_dry_run=is_dry_run
            )

        # A background response gets its output items only after it is created.
        is_own_response = grant.role != "operator" and path == f"/v1/responses/{request.match_info.get('id')}"

        def read_lines(lines: bytes, is_streamed: bool) -> None:
            if path in providers.CREATION_PATHS or is_own_response:
                self._owners.record_reply(grant, lines, is_streamed=is_streamed)
            if recorder:
                recorder.read_lines(lines, is_streamed=is_streamed)

        try:
            async with self._send_upstream(request, token, body) as reply:
                if 300 <= reply.status < 400:
                    text = f"{self._upstream} redirects: give --upstream the final URL"
                    return _build_error(request, 502, "upstream_redirect", text)
                return await _relay_reply(request, reply, read_lines if reply.ok else lambda *_: None)
        finally:
            if recorder:
                recorder.close()

    def _send_upstream(
        self, request: web.Request, token: str, body: bytes
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """Forward `request` with `body`, the upstream's key, and neither `token` nor any other token of the hub."""

        def has_token(value: str) -> bool:
            return token in value or self._authenticator.is_valid(value.rpartition(" ")[2])

        headers = {
            name.lower(): value
            for name, value in request.headers.items()
            if name.lower().startswith(FORWARDED_HEADER_PREFIXES) and not has_token(value)
        }
        if self._upstream_key:
            provider = providers.detect_provider(request.path, request.headers)
            headers |= providers.build_key_headers(provider, self._upstream_key)
        return self._session.request(
            request.method,
            providers.build_upstream_url(self._upstream, request.rel_url.raw_path),
            params=[(name, value) for name, value in request.query.items() if not has_token(value)],
            headers=headers | FIXED_REQUEST_HEADERS,
            data=body or None,
            allow_redirects=False,  # a redirect could lead beyond loopback
        )


async def _relay_reply(
    request: web.Request, reply: aiohttp.ClientResponse, read_lines: Callable[[bytes, bool], None]
) -> web.StreamResponse:
    """Send `reply` to the caller. Each part first goes to `read_lines`, with whether the reply is streamed."""
    headers = [
        item for item in reply.headers.items() if not item[0].lower().startswith(DROPPED_RESPONSE_HEADER_PREFIXES)
    ]
    if reply.content_type not in STREAM_CONTENT_TYPES:
        body = await reply.read()
        read_lines(body, False)
        return web.Response(status=reply.status, headers=headers, body=body)
    response, line_buffer = web.StreamResponse(status=reply.status, headers=headers), LineBuffer(MAX_REQUEST_MB << 20)
    try:
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            read_lines(line_buffer.add_chunk(chunk), True)
            await response.write(chunk)
    except aiohttp.ClientError, ConnectionError, OwnerDatabaseError:
        if request.transport:
            request.transport.close()  # a clean end of stream would present a truncated reply as complete
    return response


async def _add_cors_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Allow any origin: the token guards the proxy, and there are no cookies."""
    response.headers["Access-Control-Allow-Origin"] = "*"
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Headers"] = request.headers.get("Access-Control-Request-Headers", "")
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"


def _build_error(request: web.Request, status: int, code: str, text: str) -> web.Response:
    provider = providers.detect_provider(request.path, request.headers)
    return web.json_response(providers.build_error_body(provider, status, code, f"hci proxy: {text}"), status=status)
