import json
import logging
import time

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import hci
from hci import auth, protocol
from tests.hubs import connect_to_hub, create_local_hub, send_http_request, wait_for_message


@pytest.fixture(scope="module")
def hub(create_push_hub):
    with create_push_hub(token="a+b/c=") as hub:
        yield hub


@pytest.fixture
def scripted_hub():
    with create_local_hub("script:angry 600", token="a+b/c=", wait=False) as hub:
        yield hub


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%ff%00"])
def test_data_routes_refuse_wrong_or_missing_token(hub, query):
    assert send_http_request(hub, "/context" + query)[0] == 401
    assert send_http_request(hub, "/context", Authorization="Bearer wrong")[0] == 401
    with pytest.raises(InvalidStatus, match="401"):
        connect(hub.url + query)


def test_context_accepts_both_tokens_from_any_origin(scripted_hub):
    hub = scripted_hub
    with connect_to_hub(hub) as client:
        wait_for_message(client, "reading")
    status, headers, _ = send_http_request(hub, "/context", "OPTIONS", Origin="http://127.0.0.1:5173")
    assert (status, headers["Access-Control-Allow-Headers"]) == (204, "Authorization")
    status, headers, text = send_http_request(hub, f"/context?since={time.time() - 3}&token={hub.token}")
    assert (status, headers["Access-Control-Allow-Origin"], headers["Cache-Control"]) == (200, "*", "no-store")
    assert "frustrated since your last answer" in json.loads(text)["note"]
    assert (
        json.loads(send_http_request(hub, "/context", Authorization=f"bearer {auth.derive_app_token(hub.token)}")[2])[
            "emotion"
        ]
        == "angry"
    )


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/context?since=yesterday", 400),
        ("GET", "/context?since=nan", 400),
        ("GET", "/ws?types=readings", 400),
        ("GET", "/ws", 426),
        ("GET", "/", 404),
        ("DELETE", "/context", 405),
    ],
)
def test_invalid_request_gets_status_and_one_line_reason(hub, method, path, status):
    response = send_http_request(hub, path, method, Authorization=f"Bearer {hub.token}")
    assert (response[0], response[2].count("\n")) == (status, 1)


def test_connection_over_limit_is_refused(monkeypatch):
    monkeypatch.setattr(protocol, "MAX_CLIENTS", 2)
    with create_local_hub() as hub, connect_to_hub(hub), connect_to_hub(hub), pytest.raises(hci.NoHub, match="is full"):
        connect_to_hub(hub).receive()


def test_logs_contain_no_token(scripted_hub, caplog):
    hub = scripted_hub
    caplog.set_level(logging.DEBUG)
    with connect_to_hub(hub) as client:
        wait_for_message(client, "reading")
    assert send_http_request(hub, f"/context?token={hub.token}")[0] == 200
    assert hub.token not in caplog.text


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/client.js", "/context", "/metrics", "/ws?check", "/nothing"])
def test_head_gives_status_and_headers_of_get_without_body(hub, path):
    get, head = (
        send_http_request(hub, path, method, Authorization=f"Bearer {hub.token}") for method in ("GET", "HEAD")
    )
    assert (head[0], head[1]["Content-Type"], head[2]) == (get[0], get[1]["Content-Type"], "")
    assert get[0] == {"/ws?check": 204, "/nothing": 404}.get(path, 200)


def test_probes_need_no_token_and_metrics_need_the_operators(hub):
    tokens = [auth.derive_app_token(hub.token), hci.session_token("ann", secret=hub.token)]
    paths = ["/healthz", "/readyz", "/metrics", *(f"/metrics?token={token}" for token in tokens)]
    assert [send_http_request(hub, path)[0] for path in paths] == [200, 200, 401, 403, 403]
