"""The push hub of `hci demo --browser`, which serves the demo page and gives each page its own session."""

import re
from pathlib import Path
from typing import override

from hci.auth import derive_app_token, generate_token, get_token_role
from hci.hub.http import Handshake, HttpRequest, HttpResponse, Router, SessionResolver
from hci.hub.server import Hub
from hci.protocol import PUSH
from hci.sources import CLIP

PAGE_DIRECTORY = Path(__file__).with_name("page")
_SESSION_NAME = re.compile(r"[0-9a-f]{32}")


class BrowserDemoHub(Hub):
    """An isolated hub with a generated token. `page_url` is the demo page's URL, which includes the app token."""

    def __init__(self, host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
        super().__init__(PUSH, host=host, port=port, token=generate_token(), tls_cert=tls_cert, tls_key=tls_key)
        pages = {f"/{file.name}": file for file in (*PAGE_DIRECTORY.iterdir(), CLIP)}
        self._router = _PageSessionRouter(self.token, self._manager, pages | {"/": PAGE_DIRECTORY / "index.html"})
        self.page_url = f"{self.url.replace('ws', 'http', 1).removesuffix('ws')}#token={derive_app_token(self.token)}"


class _PageSessionRouter(Router):
    """Lets a holder of the app token name its session with 128 random bits, which the page's connections share."""

    @override
    async def route_request(
        self, request: HttpRequest, *, is_upgrade: bool, resolve_session: SessionResolver | None = None
    ) -> HttpResponse | Handshake:
        async def resolve_page_session() -> str | None:
            name = request.query.get("session", "")
            return name if get_token_role(request.get_token(), self._token) and _SESSION_NAME.fullmatch(name) else None

        return await super().route_request(request, is_upgrade=is_upgrade, resolve_session=resolve_page_session)
