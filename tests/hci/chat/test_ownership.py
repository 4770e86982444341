"""Stored responses and conversations, through the real proxy with one token for each session."""

import json
from contextlib import closing
from types import SimpleNamespace

import httpx2
import pytest

import hci
from hci import auth
from hci.chat.authenticator import Authenticator
from hci.chat.ownership import NotOwnerError, OwnerDatabaseError, OwnerStore
from tests.hci.chat.servers import MockModelServer, run_command
from tests.hci.chat.test_proxy import create_openai_client
from tests.hubs import TIMEOUT_S, create_local_hub

ROUTES = [
    ("GET", "/responses/RESPONSE", None),
    ("GET", "/responses/RESPONSE/input_items", None),
    ("GET", "/responses/STREAMED", None),
    ("POST", "/responses/RESPONSE/cancel", "{}"),
    ("DELETE", "/responses/RESPONSE", None),
    *(
        ("POST", path, body)
        for path in ("/responses", "/responses/compact", "/responses/input_tokens")
        for body in (
            '{"previous_response_id": "RESPONSE"}',
            '{"conversation": "CONVERSATION"}',
            '{"conversation": {"id": "CONVERSATION"}}',
            '{"input": [{"type": "item_reference", "id": "ITEM"}]}',
            '{"input": [{"id": "ITEM"}]}',
        )
    ),
    ("POST", "/responses", '{"previous_response_id": "RESPONSE", "previous_response_id": null}'),
    ("POST", "/responses", '{"Previous_Response_Id": "RESPONSE"}'),
    ("POST", "/conversations", '{"items": [{"type": "item_reference", "id": "ITEM"}]}'),
    ("GET", "/conversations/CONVERSATION", None),
    ("POST", "/conversations/CONVERSATION", "{}"),
    ("DELETE", "/conversations/CONVERSATION", None),
    ("GET", "/conversations/CONVERSATION/items", None),
    ("POST", "/conversations/CONVERSATION/items", "{}"),
    ("GET", "/conversations/CONVERSATION/items/ITEM", None),
    ("DELETE", "/conversations/CONVERSATION/items/ITEM", None),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A proxy that was restarted after the session `ann` created `ids` through it."""
    home = tmp_path_factory.mktemp("proxy")
    with create_local_hub("push") as hub, MockModelServer() as model, httpx2.Client(timeout=TIMEOUT_S) as http:
        keys = {name: hci.session_token(name, secret=hub.token) for name in ("ann", "bo")}
        keys |= {"app": auth.derive_app_token(hub.token), "operator": hub.token}
        command = "proxy", "--upstream", model.url
        env = {"HCI_URL": hub.url, "HCI_TOKEN": hub.token, "HCI_HOME": str(home)}
        with run_command(*command, env=env) as url:
            client = create_openai_client(url, keys["ann"])
            response = client.responses.create(model="tiny", input="Hi")
            ids = {"RESPONSE": response.id, "ITEM": response.output[0].id}
            ids["STREAMED"] = next(client.responses.create(model="endless", input="Hi", stream=True)).response.id
            ids["CONVERSATION"] = client.conversations.create().id
        with run_command(*command, env=env) as url:

            def send_request(caller, method, path, body, ids=ids):
                """Return the status, and whether the request reached the upstream."""
                for placeholder, id_ in ids.items():
                    path, body = path.replace(placeholder, id_), body and body.replace(placeholder, id_)
                count, headers = len(model.requests), {"Authorization": f"Bearer {keys[caller]}"}
                status = http.request(method, url + path, content=body, headers=headers).status_code
                return status, len(model.requests) > count

            yield SimpleNamespace(send_request=send_request, ids=ids, home=home)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_id_is_usable_only_by_its_session_and_operator(site, route):
    results = [site.send_request(caller, *route) for caller in ("operator", "bo", "app", "ann")]
    assert results == [(200, True), (404, False), (404, False), (200, True)]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_unknown_id_is_usable_only_by_operator(site, route):
    ids = dict.fromkeys(site.ids, "unknown_1")
    assert [site.send_request(caller, *route, ids) for caller in ("operator", "ann")] == [(200, True), (404, False)]


def test_complete_item_may_have_new_id_but_not_another_sessions(site):
    body = '{"input": [{"type": "reasoning", "id": "ITEM", "summary": []}]}'
    assert site.send_request("bo", "POST", "/responses", body) == (404, False)
    assert site.send_request("bo", "POST", "/responses", body, {"ITEM": "rs_new"}) == (200, True)


@pytest.mark.parametrize("body", ['{"previous_response_id": "RESPONSE",}', "[]", "[" * 200_000], ids=range(3))
def test_unparsable_body_gets_400_without_upstream_request(site, body):
    assert site.send_request("bo", "POST", "/responses", body) == (400, False)


def test_database_is_private_and_holds_no_ids(site):
    for path in site.home.glob("proxy-owners.sqlite3*"):
        assert path.stat().st_mode & 0o077 == 0
        assert not any(id_.encode() in path.read_bytes() for id_ in site.ids.values())
    assert (site.home / "proxy-owners.sqlite3").exists()


def test_id_echoed_in_metadata_is_not_recorded(tmp_path):
    grant = auth.Grant("app", "bo")
    with closing(OwnerStore(tmp_path / "owners", "upstream")) as owners:
        owners.record_reply(grant, json.dumps({"metadata": {"id": "a"}, "id": "b"}).encode(), is_streamed=False)
        owners.check_request(grant, "b", b"")
        with pytest.raises(NotOwnerError):
            owners.check_request(grant, "a", b"")


def test_unusable_database_raises_with_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OwnerDatabaseError, match="set HCI_HOME"):
        OwnerStore(tmp_path / "file" / "owners", "upstream").check_request(auth.Grant("app"), None, b"")


def test_app_token_is_not_operator_of_proxy_that_holds_it():
    app_token = auth.derive_app_token("secret")
    assert [Authenticator(app_token).get_grant(token).role for token in (app_token, "secret")] == ["app", "operator"]
