"""`create_asgi_app` under a site's own authentication. The protocol tests cover the rest on both transports."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.routing import Mount
from starlette.testclient import TestClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import hci
from hci import auth
from recognizer.errors import InputError
from tests.hubs import UvicornServer, connect_to_hub, create_asgi_hub, send_http_request
from tests.webcams import launch_chromium, make_webcam_flags, open_page

ROOT = Path(__file__).parents[3]
COOKIE = {"Cookie": "user=ann"}


async def authenticate(scope):
    return HTTPConnection(scope).cookies.get("user")


@pytest.fixture(scope="module")
def hub():
    with create_asgi_hub(authenticate, allowed_origins=["https://App.example.org:443/"]) as hub:
        yield hub


def receive_hello(hub, **options):
    with connect(hub.url, **options) as socket:
        return json.loads(socket.recv(30))


def test_authenticate_names_the_session(hub):
    hello = receive_hello(hub, additional_headers=COOKIE)
    assert (hello["session"], hello["role"]) == ("ann", "app")
    assert send_http_request(hub, "/context", **COOKIE)[0] == 200
    assert send_http_request(hub, "/context?session=bo", **COOKIE)[0] == 401
    assert send_http_request(hub, "/metrics", **COOKIE)[0] == 401


def test_only_the_operators_token_bypasses_authenticate(hub):
    for token in ("", auth.derive_app_token(hub.token), hci.session_token("ann", secret=hub.token)):
        with pytest.raises(InvalidStatus, match="401"):
            receive_hello(hub, additional_headers={"Authorization": f"Bearer {token}".strip()})
    assert connect_to_hub(hub).receive(30).role == "operator"


@pytest.mark.parametrize("origin", ["null", "http://127.0.0.1:1", "http://app.example.org", "https://example.org"])
def test_other_origin_is_refused_despite_cookie(hub, origin):
    with pytest.raises(InvalidStatus, match="403"):
        receive_hello(hub, origin=origin, additional_headers=COOKIE)
    status, headers, _ = send_http_request(hub, "/context", Origin=origin, **COOKIE)
    assert (status, headers["Access-Control-Allow-Credentials"]) == (403, None)


def test_own_and_allowed_origins_are_accepted(hub):
    for origin in (f"http://127.0.0.1:{hub.port}", "https://app.example.org"):
        assert receive_hello(hub, origin=origin, additional_headers=COOKIE)["session"] == "ann"
    _, headers, _ = send_http_request(hub, "/context", Origin=origin, **COOKIE)
    assert (headers["Access-Control-Allow-Origin"], headers["Access-Control-Allow-Credentials"]) == (origin, "true")


@pytest.mark.parametrize("options", [{"allowed_origins": ["*"]}, {"allowed_origins": "example.org"}, {"min_fps": -1}])
def test_invalid_option_raises_at_creation(options):
    with pytest.raises(InputError, match=next(iter(options))):
        hci.create_asgi_app(authenticate, token="secret", **options)


def test_starlette_test_client_works_with_a_new_event_loop_for_each_request():
    app = Starlette(routes=[Mount("/hci", hci.create_asgi_app(authenticate, token="secret"))])
    for _ in range(2):
        with TestClient(app).websocket_connect("/hci/ws", headers=dict(COOKIE)) as socket:
            assert socket.receive_json()["session"] == "ann"


def test_fastapi_example_reads_the_camera_of_a_signed_in_page_only(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "hci/client", "dist")
    Path("dist/index.html").write_text("<title>Site</title>")
    read_emotion = """async (url) => {
        const hub = (await import("/index.js")).connect({ url });
        hub.useCamera();
        try { for await (const message of hub) if (message.emotion) return message.emotion; }
        catch (error) { return `${error.code}: ${error.message}`; }
        finally { hub.close(); }
    }"""
    app = runpy.run_path(str(ROOT / "examples/fastapi/server.py"))["app"]
    with UvicornServer(app, None) as site, UvicornServer(app, None) as other_site, launch_chromium() as launch:
        page = open_page(launch(*make_webcam_flags("happy", tmp_path)), permissions=["camera"])
        page.goto(f"http://127.0.0.1:{site.port}/")
        assert page.evaluate(read_emotion, "/hci/ws").startswith("wrong-token")
        page.evaluate("fetch('/login', { method: 'POST' })")
        assert page.evaluate(read_emotion, "/hci/ws") == "happy"
        page.goto(f"http://127.0.0.1:{other_site.port}/")  # cookies ignore the port, so the browser sends this one
        assert page.evaluate(read_emotion, site.url).startswith("refused: this page's origin")
