"""Each user of a shared chatbot gets their own note."""

import openai
import pytest

import hci
from hci import auth
from hci.chat.authenticator import Authenticator
from hci.chat.reply_times import ChatRequest, ReplyTimes
from tests.faces import get_clip_frame
from tests.hci.chat.servers import MockModelServer, make_turns, run_command
from tests.hci.chat.test_mcp import connect_http, connect_stdio, wait_for_status
from tests.hci.chat.test_proxy import create_openai_client, send_chat
from tests.hubs import connect_to_session, create_local_hub, stream_image, wait_until


@pytest.fixture(scope="module")
def hub():
    with (
        create_local_hub("push") as hub,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")),
        stream_image(connect_to_session(hub, "bo"), get_clip_frame("happy")),
    ):
        hub.environment = {"HCI_URL": hub.url, "HCI_TOKEN": hub.token}
        yield hub


def test_proxy_adds_note_of_callers_session(hub):
    with MockModelServer() as model, run_command("proxy", "--upstream", model.url, env=hub.environment) as url:
        keys = {name: hci.session_token(name, secret=hub.token) for name in ("ann", "bo", "cy")}
        wait_until(lambda: "appears unhappy" in send_chat(create_openai_client(url, keys["ann"]), model, "Hi"))
        wait_until(lambda: "appears pleased" in send_chat(create_openai_client(url, keys["bo"]), model, "Hi"))
        assert "pleased since your last" in send_chat(
            create_openai_client(url, keys["bo"]), model, "Hi", "Try this.", "So?"
        )
        for sessionless_key in (keys["cy"], auth.derive_app_token(hub.token), hub.token):
            assert send_chat(create_openai_client(url, sessionless_key), model, "Hi") == "Hi"
        with pytest.raises(openai.AuthenticationError):
            send_chat(create_openai_client(url, hci.session_token("ann", secret="another")), model, "Hi")
    assert not [request for request in model.requests if "session." in str(request.headers)]


async def test_mcp_returns_context_of_callers_session(hub):
    with run_command("mcp", "--http", env=hub.environment) as url:
        for name, emotion in {"ann": "sad", "bo": "happy"}.items():
            async with connect_http(url, hci.session_token(name, secret=hub.token)) as client:
                assert (await wait_for_status(client, "ok"))["emotion"] == emotion


async def test_mcp_uses_session_in_hub_url(hub):
    async with connect_stdio(hub.environment | {"HCI_URL": f"{hub.url}?session=bo"}) as client:
        assert (await wait_for_status(client, "ok"))["emotion"] == "happy"


def test_reply_times_are_per_session():
    reply_times = ReplyTimes()
    reply_times.record_reply(ChatRequest(make_turns("Hi"), "ann"), "Hello", 5.0)
    later = make_turns("Hi", "Hello", "So?")
    assert [reply_times.get_last_reply_time(ChatRequest(later, name)) for name in ("ann", "bo")] == [5.0, None]


def test_token_signed_with_app_token_is_rejected():
    app = auth.derive_app_token("secret")
    claim = "session.YW5u.99999999999"
    assert not Authenticator(app).is_valid(f"{claim}.{auth._sign_claim(claim, app)}")
    assert Authenticator("secret").is_valid(f"{claim}.{auth._sign_claim(claim, 'secret')}")
