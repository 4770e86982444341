"""The reasons for which a hub refuses a request or closes a connection."""

from http import HTTPStatus
from typing import NamedTuple

RETRY_AFTER_S = 5


class RefusalKind(NamedTuple):
    status: HTTPStatus | None
    """None for a limit that applies after the handshake."""
    summary: str
    """For the log. It holds nothing from the request."""


REFUSALS = {
    "token": RefusalKind(HTTPStatus.UNAUTHORIZED, "its token is wrong, missing or expired"),
    "authentication": RefusalKind(HTTPStatus.UNAUTHORIZED, "authenticate() returned None"),
    "origin": RefusalKind(HTTPStatus.FORBIDDEN, "its Origin is neither this host nor in allowed_origins"),
    "forbidden": RefusalKind(HTTPStatus.FORBIDDEN, "the route needs the operator's token"),
    "blocked": RefusalKind(HTTPStatus.FORBIDDEN, "the operator has blocked its session"),
    "bad_request": RefusalKind(HTTPStatus.BAD_REQUEST, "its query is invalid"),
    "no_session": RefusalKind(HTTPStatus.NOT_FOUND, "the requested session does not exist"),
    "capacity": RefusalKind(HTTPStatus.SERVICE_UNAVAILABLE, "the hub is at its measured capacity"),
    "max_sessions": RefusalKind(HTTPStatus.SERVICE_UNAVAILABLE, "the hub is at --max-sessions"),
    "max_clients": RefusalKind(HTTPStatus.SERVICE_UNAVAILABLE, "the hub is at its connection limit"),
    "session_connections": RefusalKind(HTTPStatus.SERVICE_UNAVAILABLE, "its session is at its connection limit"),
    "shed": RefusalKind(None, "its session was ended to relieve an overload"),
    "too_fast": RefusalKind(None, "it exceeded a rate limit"),
    "too_big": RefusalKind(None, "its message exceeded the size limit"),
    "too_slow": RefusalKind(None, "its queue of unread messages overflowed"),
}
"""By the `reason` label of `hci_refusals_total`."""


class RefusalError(Exception):
    """A request is refused. `reason` is a key of `REFUSALS`, and `message` goes to the client."""

    def __init__(self, reason: str, message: str, retry_after_s: int | None = None) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message
        self.status = REFUSALS[reason].status or HTTPStatus.SERVICE_UNAVAILABLE
        self.retry_after_s = RETRY_AFTER_S if self.status == HTTPStatus.SERVICE_UNAVAILABLE else retry_after_s
