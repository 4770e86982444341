"""`hci mcp`."""

from typing import Annotated

from typer import Option

from hci.cli.options import HubUrlOption, TokenOption


def mcp(
    http: Annotated[bool, Option("--http", help="Serve Streamable HTTP on loopback, in place of stdio.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="With --http; 0 picks a free one.")] = 8767,
    hub: HubUrlOption = None,
    token: TokenOption = None,
) -> None:
    """Offer the user's expression to a model, as MCP tools."""
    from hci.chat.authenticator import Authenticator
    from hci.chat.hub_context import HubContextClient
    from hci.chat.mcp import build_server, serve_http
    from hci.hub.listener import create_listening_socket

    context_client = HubContextClient(hub, token)
    if not http:
        build_server(context_client).run()
        return
    authenticator = Authenticator(token)
    with create_listening_socket("127.0.0.1", port) as listener:
        print(f"Serving MCP at http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        serve_http(build_server(context_client, authenticator), listener)
