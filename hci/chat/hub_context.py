"""An HTTP client for the hub's `/context`."""

import logging

import aiohttp
from pydantic import ValidationError

from hci.auth import validate_token
from hci.client.connection import HubAddress
from hci.context.history import Context

REQUEST_TIMEOUT_S = 2.0

_log = logging.getLogger(__name__)


class HubContextClient:
    """Requests `/context` on each call, so it caches nothing and keeps no session alive.

    `url` and `token` are those of `hci.connect()`. An invalid `url` raises `HubError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._address = HubAddress(url, token, None)
        self._url = self._address.url.replace("ws", "http", 1).removesuffix("/ws") + "/context"
        self._last_failure: str | None = None

    async def fetch_context(self, since: float | None, session_token: str | None = None) -> Context:
        """Return the context of the session that `session_token` opens, or else of the one in the hub's URL.

        `since` is as for `History.context`. If the request fails, log the cause and return a stale context.
        """
        token = session_token or self._address.token()
        query = {"since": since, "session": None if session_token else self._address.session}
        try:
            async with aiohttp.request(
                "GET",
                self._url,
                params={name: str(value) for name, value in query.items() if value is not None},
                headers={"Authorization": f"Bearer {validate_token(token, 'the token')}"} if token else {},
                timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_S),
                ssl=self._address.ssl_context or True,
                allow_redirects=False,
                raise_for_status=True,
            ) as response:
                context = Context.model_validate_json(await response.read())
        except (aiohttp.ClientError, TimeoutError, ValidationError) as error:
            self._log_failure(error)
            return Context(status="stale", t=0)
        self._last_failure = None
        return context

    def _log_failure(self, error: Exception) -> None:
        is_unauthorized = isinstance(error, aiohttp.ClientResponseError) and error.status == 401
        failure = "refused the token" if is_unauthorized else f"does not respond ({type(error).__name__})"
        if failure != self._last_failure:
            _log.warning("hci: no emotion notes for now: the hub at %s %s", self._address.url, failure)
        self._last_failure = failure
