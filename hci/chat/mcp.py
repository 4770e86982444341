"""Model Context Protocol tools that return the user's expression."""

import socket
from typing import Annotated, Any

import mcp.server
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import AnyHttpUrl, Field

from hci.chat.authenticator import Authenticator
from hci.chat.hub_context import HubContextClient
from hci.context.history import MAX_HISTORY_S, Context

IS_MCP_1 = not hasattr(mcp.server, "MCPServer")  # the latest gradio[mcp] still requires mcp 1
CURRENT_WINDOW_S = 0.001
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
CONTAINER_GATEWAY_HOSTS = ("host.docker.internal", "host.containers.internal")
"""The names by which a container in Docker Desktop or Podman reaches this machine's loopback interface."""
HTTP_OPTIONS: dict[str, Any] = {
    "stateless_http": True,
    "json_response": True,
    "transport_security": TransportSecuritySettings(
        allowed_hosts=[f"{host}:*" for host in LOOPBACK_HOSTS + CONTAINER_GATEWAY_HOSTS],
        allowed_origins=[f"http://{host}:*" for host in LOOPBACK_HOSTS],
    ),
}
INSTRUCTIONS = (
    "These tools guess the user's emotion from their facial expression, and may be wrong. Use them to adapt your tone, "
    "never as a fact about the user. Unless `status` is `ok`, no emotion is known: do not assume that they are neutral."
)


class _BearerTokenVerifier:
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator

    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="hci", scopes=[]) if self._authenticator.is_valid(token) else None


def build_server(context_client: HubContextClient, authenticator: Authenticator | None = None) -> mcp.server.MCPServer:
    """Return the server, whose tools call `context_client`. For HTTP, pass `authenticator` to check bearer tokens."""
    options: dict[str, Any] = {"instructions": INSTRUCTIONS, "log_level": "WARNING"}
    if authenticator:
        options["token_verifier"] = _BearerTokenVerifier(authenticator)
        options["auth"] = AuthSettings(issuer_url=AnyHttpUrl("http://127.0.0.1"), resource_server_url=None)  # unused
    if IS_MCP_1:
        server: mcp.server.MCPServer = vars(mcp.server)["FastMCP"]("seen-hci", **options, **HTTP_OPTIONS)
    else:
        server = mcp.server.MCPServer("seen-hci", **options)
    read_only = ToolAnnotations.model_validate({"readOnlyHint": True, "openWorldHint": False})

    async def fetch_context(since: float) -> Context:
        if authenticator is None:
            return await context_client.fetch_context(since)
        caller = get_access_token()
        assert caller
        has_session = authenticator.get_grant(caller.token).session is not None
        return await context_client.fetch_context(since, caller.token if has_session else None)

    @server.tool(annotations=read_only)
    async def current_state() -> Context:
        """How the user looks at this instant. To learn how an answer landed, prefer recent_summary."""
        return await fetch_context(-CURRENT_WINDOW_S)

    @server.tool(annotations=read_only)
    async def recent_summary(
        seconds: Annotated[float, Field(gt=0, le=MAX_HISTORY_S, description="How far to look back.")] = 30,
    ) -> Context:
        """What stood out on the user's face lately, such as a frown or a nod, and each emotion's share of the time."""
        return await fetch_context(-seconds)

    return server


def serve_http(server: mcp.server.MCPServer, listener: socket.socket) -> None:
    """Serve Streamable HTTP at `/mcp` until interrupted. It is stateless, so a restart loses nothing."""
    app = server.streamable_http_app(**({} if IS_MCP_1 else HTTP_OPTIONS))
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])
