"""The shipped configuration, in Debian's nginx on loopback, in front of two real hubs."""

import json
import shutil
import ssl
import urllib.request
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

import hci
from benchmarks._nginx import run_nginx
from hci import auth
from tests.faces import get_clip_frame
from tests.hubs import (
    HINTS,
    TOGGLE,
    HubProcess,
    collect_messages,
    connect_to_session,
    stream_image,
    wait_for_message,
    wait_until,
)

MAX_SESSIONS = 3

pytestmark = pytest.mark.skipif(not (shutil.which("nginx") and shutil.which("openssl")), reason="needs nginx")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    secret, directory = auth.generate_token(), tmp_path_factory.mktemp("nginx")
    with ExitStack() as stack:
        hubs = [stack.enter_context(HubProcess("push", "--max-sessions", MAX_SESSIONS, token=secret)) for _ in range(2)]
        port = stack.enter_context(run_nginx(directory, [hub.port for hub in hubs]))
        site = SimpleNamespace(url=f"wss://127.0.0.1:{port}/ws", token=secret, port=port, directory=directory)
        site.hubs, site.ca_file = hubs, directory / "hub.pem"
        yield site


def fetch_context(site, name):
    address = f"https://127.0.0.1:{site.port}/context?token={hci.session_token(name, secret=site.token)}"
    with urllib.request.urlopen(address, context=ssl.create_default_context(cafile=site.ca_file)) as response:
        return json.load(response)


def find_hub(site, client):
    """Return the hub that has this client's session."""
    for hub in site.hubs:
        with suppress(hci.NoSuchSession), hub.connect(session=client.hello.session) as operator:
            if operator.hello.run == client.hello.run:
                return hub
    return None


def test_connections_of_a_session_reach_one_hub_and_full_hub_overflows_to_next(site):
    with ExitStack() as stack:
        visitors = [
            stack.enter_context(connect_to_session(site, f"user {n}", ca_file=site.ca_file))
            for n in range(2 * MAX_SESSIONS)
        ]
        assert {find_hub(site, item) for item in visitors} == set(site.hubs)
        with pytest.raises(hci.NoHub, match="is full") as refused:
            connect_to_session(site, "one too many", ca_file=site.ca_file).receive(30)
        assert refused.value.retry_after == 5
        for item in visitors:
            with (
                connect_to_session(site, item.hello.session, ca_file=site.ca_file) as again,
                stream_image(again, get_clip_frame("happy")),
            ):
                assert again.hello.run == item.hello.run
                wait_until(lambda item=item: fetch_context(site, item.hello.session)["emotion"] == "happy")
            item.close()  # so that a later one, who was passed on, finds room at their own hub
    assert fetch_context(site, "nobody")["status"] == "stale"


def test_killed_hub_fails_over_with_behavior_state(site):
    with (
        connect_to_session(site, "ann", behavior=[HINTS, TOGGLE], ca_file=site.ca_file) as ann,
        stream_image(ann, get_clip_frame("sad")),
    ):
        wait_for_message(ann, "action", name="hint")
        ann.signal("flip")
        wait_for_message(ann, "action", name="rose")
        first = find_hub(site, ann)
        first.stop(kill=True)
        received = collect_messages(ann, "hello") + collect_messages(ann, "reading", emotion="sad")
        ann.signal("answered")
        ann.signal("flip")
        received += collect_messages(ann, "action", name="fell") + collect_messages(ann, "status")
        assert [item.name for item in received if item.type == "action"] == [
            "praise",
            "fell",
        ]  # the hint is cooling down
        assert fetch_context(site, "ann")["emotion"] == "sad"
        first.start()
        assert find_hub(site, ann) not in (first, None)
        assert fetch_context(site, "ann")["emotion"] == "sad"
        with connect_to_session(site, "ann", ca_file=site.ca_file) as again:
            assert again.hello.run == ann.hello.run
    logs = "".join(path.read_text() for path in site.directory.glob("*.log"))
    assert "/context 200" in logs and "session." not in logs
