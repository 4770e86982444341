"""These run on mcp 1 and mcp 2."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module

import httpx2
import mcp
import pytest
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from hci.chat.hub_context import HubContextClient
from hci.chat.mcp import IS_MCP_1
from tests.hci.chat.servers import run_command
from tests.hubs import TIMEOUT_S, HubProcess, wait_for_message


@asynccontextmanager
async def open_client(transport, **options):
    if IS_MCP_1:
        async with transport as streams, mcp.ClientSession(*streams[:2]) as client:
            await client.initialize()
            yield client
    else:
        async with mcp.Client(transport, **options) as client:
            yield client


def connect_stdio(env):
    command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "hci", "mcp"], env={**os.environ, **env})
    return open_client(stdio_client(command, sys.__stderr__))


@asynccontextmanager
async def connect_http(url, token, **options):
    http = import_module("httpx") if IS_MCP_1 else httpx2
    async with (
        http.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_S) as connection,
        open_client(streamable_http_client(url, http_client=connection), **options) as client,
    ):
        yield client


async def call_tool(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).model_dump(by_alias=True)


async def wait_for_status(client, status):
    async with asyncio.timeout(TIMEOUT_S):
        while (state := (await call_tool(client, "current_state"))["structuredContent"])["status"] != status:
            await asyncio.sleep(0.05)
    return state


async def check_tools(client):
    tools = (await client.list_tools()).model_dump(by_alias=True)["tools"]
    assert {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in tools} == {
        "current_state": True,
        "recent_summary": True,
    }
    state = await wait_for_status(client, "ok")
    assert (state["emotion"], state["scripted"]) == ("happy", True)
    summary = (await call_tool(client, "recent_summary", seconds=600))["structuredContent"]
    assert summary["shares"].keys() == {"sad", "happy"}
    assert "nod" in summary["signs"] and "nodded" in summary["note"]
    assert (await call_tool(client, "recent_summary", seconds=-1))["isError"]


@contextmanager
def run_hub_with_history():
    """Yield a hub whose sadness and nod were over before any MCP server started."""
    with HubProcess("script:sad 1, nod, happy 600", "--wait") as hub:
        with hub.connect() as observer:
            wait_for_message(observer, "emotion.changed", emotion="happy")
        yield hub


async def test_stdio_server_reads_earlier_history_and_survives_hub_exit():
    with run_hub_with_history() as hub:
        async with connect_stdio(hub.environment) as client:
            await check_tools(client)
            hub.stop(kill=True)
            assert (await wait_for_status(client, "stale"))["note"] is None


@pytest.fixture(scope="module")
def http_server():
    with run_hub_with_history() as hub, run_command("mcp", "--http", env=hub.environment) as url:
        yield hub, url


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_http_server_serves_tools(http_server, mode):
    hub, url = http_server
    async with connect_http(url, hub.app_token, mode=mode) as client:
        await check_tools(client)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_http_server_requires_token(http_server, headers):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "current_state"}}
    assert httpx2.post(http_server[1], json=request, headers=headers, timeout=TIMEOUT_S).status_code == 401


@pytest.mark.parametrize(("host", "status"), [("host.docker.internal", 200), ("rebound.invalid", 421)])
def test_host_header_allows_container_gateway_only(http_server, host, status):
    hub, url = http_server
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "current_state"}}
    headers = {"Authorization": f"Bearer {hub.app_token}", "Host": f"{host}:8767", "Accept": "application/json"}
    assert httpx2.post(url, json=request, headers=headers, timeout=TIMEOUT_S).status_code == status


async def test_rejected_token_is_logged_once(http_server, caplog):
    context_client = HubContextClient(http_server[0].url, "wrong")
    assert [(await context_client.fetch_context(None)).status for _ in range(2)] == ["stale", "stale"]
    assert caplog.text.count("refused the token") == 1
