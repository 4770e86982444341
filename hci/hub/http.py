"""HTTP routing for both transports: authorization, the WebSocket handshake, `/context`, probes and static files."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from pydantic import ValidationError

from hci.auth import Grant, InvalidTokenError, get_token_role, validate_session_name, verify_token
from hci.context.history import History
from hci.hub.refusals import RefusalError
from hci.hub.session_manager import SessionManager
from hci.protocol import SubscribeRequest, describe_validation_error

PLAIN_TEXT = "text/plain; charset=utf-8"
METRICS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
CONTENT_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".yaml": "text/yaml; charset=utf-8",
    ".mp4": "video/mp4",
}
COMMON_HEADERS = {
    "Access-Control-Allow-Headers": "Authorization",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Expose-Headers": "Retry-After",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
CLIENT_DIRECTORY = Path(__file__).parents[1] / "client"
CLIENT_MODULES = {f"/{name}": CLIENT_DIRECTORY / name for name in ("client.js", "camera.js", "reach.js")}
BALANCER_HEADER = "hci-balancer"
"""A balancer sends `find` to locate a session, then `place` to create it. To either, 404 means "try the next hub"."""
HUB_FULL_REASONS = frozenset({"capacity", "max_sessions", "max_clients"})


class HttpRequest:
    """`path` is relative to the hub's mount point."""

    def __init__(self, method: str, path: str, query: str, headers: Iterable[tuple[str, str]], *, secure: bool) -> None:
        self.method, self.path, self.secure = method, path, secure
        # A pasted token may hold a plus, and never a space.
        self.query = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
        self._headers = [(name.lower(), value) for name, value in headers]

    def get_headers(self, name: str) -> list[str]:
        """Return every value of the header with this lowercase `name`."""
        return [value for header, value in self._headers if header == name]

    def get_token(self) -> str | None:
        """Return the bearer token, or else the one in the query."""
        for header in self.get_headers("authorization"):
            scheme, _, credentials = header.partition(" ")
            if scheme.lower() == "bearer":
                return credentials.strip()
        return self.query.get("token")


class HttpResponse(NamedTuple):
    status: HTTPStatus
    headers: dict[str, str]
    body: bytes


class Handshake(NamedTuple):
    """An accepted request for `/ws`."""

    grant: Grant
    subscription: SubscribeRequest
    """From the query. It applies from the first message on."""


type SessionResolver = Callable[[], Awaitable[str | None]]
"""The host application's authentication of one request. It returns the session's name, or None to refuse."""


class Router:
    """`pages` are served to anyone, by path. `allowed_origins` are lowercase, and apply with a `SessionResolver`."""

    def __init__(
        self, token: str, manager: SessionManager, pages: Mapping[str, Path], allowed_origins: Collection[str] = ()
    ) -> None:
        self._token, self._manager, self._allowed_origins = token, manager, allowed_origins
        self._pages = {**CLIENT_MODULES, **pages}

    async def route_request(
        self, request: HttpRequest, *, is_upgrade: bool, resolve_session: SessionResolver | None = None
    ) -> HttpResponse | Handshake:
        """Return the response to `request`, or a `Handshake` if it `is_upgrade` to a WebSocket and is accepted."""
        try:
            result = self._serve_public(request) or await self._serve_private(request, is_upgrade, resolve_session)
        except RefusalError as refusal:
            self._manager.config.record_refusal(refusal.reason)
            result = _build_refusal_response(refusal)
            if refusal.reason in HUB_FULL_REASONS and request.get_headers(BALANCER_HEADER):
                result = result._replace(status=HTTPStatus.NOT_FOUND)  # a balancer would take 503 for a failed hub
        if isinstance(result, Handshake):
            return result
        origin = next(iter(request.get_headers("origin")), "")
        if origin.lower() in self._allowed_origins:
            result.headers.update({"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true"})
        else:  # a browser withholds a response with this header from any request that carried cookies
            result.headers["Access-Control-Allow-Origin"] = "*"
        return result._replace(body=b"") if request.method == "HEAD" else result

    def _serve_public(self, request: HttpRequest) -> HttpResponse | None:
        if request.method == "OPTIONS":
            return _build_response(HTTPStatus.NO_CONTENT, "")
        if request.method not in ("GET", "HEAD"):
            allow = {"Allow": "GET, HEAD, OPTIONS"}
            return _build_response(HTTPStatus.METHOD_NOT_ALLOWED, "only GET and HEAD are served\n", headers=allow)
        if file := self._pages.get(request.path):
            content_type = CONTENT_TYPES.get(file.suffix, "application/octet-stream")
            return _build_response(HTTPStatus.OK, file.read_bytes(), content_type)
        if request.path == "/readyz" and (refusal := self._manager.find_readiness_problem()):
            return _build_refusal_response(refusal)
        if request.path in ("/healthz", "/readyz"):
            return _build_response(HTTPStatus.OK, "ok\n")
        if request.path not in ("/ws", "/context", "/metrics"):
            text = "this hub serves /ws, /context, /healthz, /readyz, /metrics and /client.js\n"
            return _build_response(HTTPStatus.NOT_FOUND, text)
        return None

    async def _serve_private(
        self, request: HttpRequest, is_upgrade: bool, resolve_session: SessionResolver | None
    ) -> HttpResponse | Handshake:
        if request.path == "/metrics":
            return self._serve_metrics(request)
        grant = await self._authorize_request(request, resolve_session)
        is_lookup = "find" in request.get_headers(BALANCER_HEADER) and grant.session is not None
        if is_lookup and self._manager.get_history(grant) is None:
            return _build_response(HTTPStatus.NOT_FOUND, "this hub has no such session\n")
        if request.path == "/context":
            return self._serve_context(request, grant)
        subscription = _parse_subscription(request)
        self._manager.check_admission(grant)
        if is_upgrade and request.method == "GET":
            return Handshake(grant, subscription)
        if "check" in request.query:  # a browser hides why a WebSocket fails, so client.js sends this request first
            return _build_response(HTTPStatus.NO_CONTENT, "")
        text = "the token is right; now open a WebSocket\n"
        return _build_response(HTTPStatus.UPGRADE_REQUIRED, text, headers={"Upgrade": "websocket"})

    async def _authorize_request(self, request: HttpRequest, resolve_session: SessionResolver | None) -> Grant:
        if resolve_session is None or get_token_role(request.get_token(), self._token) == "operator":
            grant = self._verify_token(request)
        else:
            self._check_origin(request)
            if (name := await resolve_session()) is None:
                raise RefusalError("authentication", "the site gave this request no session: sign in")
            grant = Grant("app", validate_session_name(name))
        if (requested_name := request.query.get("session")) and requested_name != grant.session:
            if grant.role != "operator":
                raise RefusalError("token", "this token does not open that session")
            return grant._replace(session=requested_name)
        return grant

    def _verify_token(self, request: HttpRequest) -> Grant:
        try:
            return verify_token(request.get_token(), self._token)
        except InvalidTokenError as error:
            raise RefusalError("token", str(error)) from None

    def _check_origin(self, request: HttpRequest) -> None:
        """Refuse a page of another origin, because a browser attaches the site's cookies to its WebSockets too."""
        # Behind a proxy that terminates TLS, a request from an https page may arrive as plain HTTP.
        schemes = ("https",) if request.secure else ("https", "http")
        own_origins = {f"{scheme}://{host.lower()}" for scheme in schemes for host in request.get_headers("host")[:1]}
        for origin in map(str.lower, request.get_headers("origin")):
            if origin not in own_origins and origin not in self._allowed_origins:
                raise RefusalError("origin", "this page's origin is not the hub's: add it to allowed_origins")

    def _serve_metrics(self, request: HttpRequest) -> HttpResponse:
        if self._verify_token(request).role != "operator":
            raise RefusalError("forbidden", "/metrics needs the operator's token")
        self._manager.update_gauges()
        return _build_response(HTTPStatus.OK, self._manager.config.metrics.render(), METRICS_TEXT)

    def _serve_context(self, request: HttpRequest, grant: Grant) -> HttpResponse:
        since, history = request.query.get("since"), self._manager.get_history(grant)
        try:
            context = (history or History()).context(float(since) if since else None)
        except ValueError:
            raise RefusalError("bad_request", "since: give a Unix time, a t, or minus a number of seconds") from None
        return _build_response(HTTPStatus.OK, context.model_dump_json(), "application/json; charset=utf-8")


def _parse_subscription(request: HttpRequest) -> SubscribeRequest:
    query = request.query
    fields: dict[str, object] = {name: query[name] for name in ("watch", "lossless") if name in query}
    if "types" in query:
        fields["types"] = [topic for topic in query["types"].split(",") if topic]
    try:
        return SubscribeRequest.model_validate(fields)
    except ValidationError as error:
        raise RefusalError("bad_request", describe_validation_error(error)) from None


def _build_refusal_response(refusal: RefusalError) -> HttpResponse:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == HTTPStatus.UNAUTHORIZED else {}
    if refusal.retry_after_s:
        headers["Retry-After"] = str(refusal.retry_after_s)
    return _build_response(refusal.status, f"{refusal.message}\n", headers=headers)


def _build_response(
    status: HTTPStatus, content: str | bytes, content_type: str = PLAIN_TEXT, headers: Mapping[str, str] | None = None
) -> HttpResponse:
    body = content.encode() if isinstance(content, str) else content
    content_headers = {"Content-Type": content_type, "Content-Length": str(len(body))}
    return HttpResponse(status, {**COMMON_HEADERS, **content_headers, **(headers or {})}, body)
