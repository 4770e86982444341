"""Fixed and erased notes through the real proxy and a real hub, against the mock's rule for thinking blocks."""

import asyncio

import pytest

from hci.chat import Watcher, note_injection
from hci.chat.authenticator import Authenticator
from hci.chat.hub_context import HubContextClient
from hci.chat.providers import CHAT_ROUTES
from recognizer.settings import Settings
from tests.faces import get_clip_frame
from tests.hci.chat.apis import normalize_turns
from tests.hci.chat.servers import MockModelServer, run_command
from tests.hubs import (
    TIMEOUT_S,
    connect_to_hub,
    connect_to_session,
    create_local_hub,
    stream_image,
    wait_for_message,
    wait_until,
)

anthropic = pytest.importorskip("anthropic")


class ClaudeChat:
    """A client that sends its history back unchanged. `send_turn` raises if the mock rejects a thinking block."""

    def __init__(self, model, key):
        self.model, self.key, self.turns = model, key, []

    def send_turn(self, url, question, **options):
        """Return the turns that the model received. Every second request is streamed."""
        self.turns.append({"role": "user", "content": question})
        client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=self.key, max_retries=0)
        client.messages.count_tokens(model="thinking", messages=self.turns)
        arguments = {"model": "thinking", "max_tokens": 9, "messages": self.turns} | options
        if len(self.turns) % 4 == 1:
            reply = client.messages.create(**arguments)
        else:
            with client.messages.stream(**arguments) as stream:
                reply = stream.get_final_message()
        self.turns.append({"role": "assistant", "content": reply.content})
        return normalize_turns(self.model.requests[-1].json["messages"])


def count_notes_and_thinking(turns):
    return str(turns).count("[The user"), str(turns).count("'signature'")


def test_claude_chat_continues_through_withdrawal_forget_and_restart():
    with (
        create_local_hub("script:angry 600", settings=Settings(mode="by-consent")) as hub,
        connect_to_hub(hub) as operator,
        Watcher(hub.url, hub.token) as watcher,
        MockModelServer() as model,
    ):
        command, env = ("proxy", "--upstream", model.url), {"HCI_URL": hub.url, "HCI_TOKEN": hub.token}
        chat = ClaudeChat(model, hub.token)

        def grant_consent():
            wait_until(lambda: watcher.context().status == "not_read")
            operator.consent(True)
            wait_until(lambda: watcher.context().seconds > 0.3)

        with run_command(*command, env=env) as url:
            grant_consent()
            requests = [chat.send_turn(url, "One"), chat.send_turn(url, "Two")]
            requests += [chat.send_turn(url, "Title?", extra_headers={"Hci-Note": "off"}), chat.send_turn(url, "Four")]
            assert list(map(count_notes_and_thinking, requests)) == [(1, 0), (2, 1), (2, 2), (3, 3)]
            assert all(requests[-1][: len(request)] == request for request in requests)
            for erasure in ("consent.withdrawn", "forget"):
                operator.control("forget") if erasure == "forget" else operator.consent(False)
                wait_for_message(operator, erasure)
                grant_consent()  # so that only the counter shows the erasure
                assert count_notes_and_thinking(chat.send_turn(url, erasure)) == (1, 0)
                assert count_notes_and_thinking(chat.send_turn(url, "More")) == (2, 1)
        with run_command(*command, env=env) as url:
            assert count_notes_and_thinking(chat.send_turn(url, "Restarted")) == (1, 0)
            assert count_notes_and_thinking(chat.send_turn(url, "More")) == (2, 1)


@pytest.mark.parametrize("erasure", ["withdrawal", "session end"])
async def test_idle_sessions_notes_are_erased_without_another_request(monkeypatch, erasure):
    monkeypatch.setattr(note_injection, "ERASURE_POLL_INTERVAL_S", 0.05)
    with create_local_hub("push", linger=0.1, settings=Settings(mode="by-consent")) as hub:
        injector = note_injection.NoteInjector(None, HubContextClient(hub.url, hub.token), Authenticator(hub.token))
        poller = asyncio.create_task(injector.poll_erasures())
        async with asyncio.timeout(TIMEOUT_S):
            with connect_to_session(hub, "ann") as page, stream_image(page, get_clip_frame("happy")):
                wait_for_message(page, "reading", primary=True)
                page.consent(True)
                body, dialect = b'{"messages": [{"role": "user", "content": "Hi"}]}', CHAT_ROUTES["/api/chat"]
                monkeypatch.setattr("hci.chat.note_store.RETRY_WINDOW_S", 0)
                while b"[The user" not in (await injector.edit_request(body, dialect, "ann"))[0]:
                    await asyncio.sleep(0.05)
                store, _ = injector._stores.get("ann")
                await asyncio.sleep(0.2)
                assert store.has_notes
                if erasure == "withdrawal":
                    page.consent(False)
                    while store.has_notes:
                        await asyncio.sleep(0.05)
            while store.has_notes:
                await asyncio.sleep(0.05)
        poller.cancel()
    assert "The user" not in str(store._records.entries)
