import asyncio

from hci.chat import Watcher
from hci.chat.hub_context import HubContextClient
from recognizer.settings import Settings
from tests.hubs import HubProcess, connect_to_hub, create_local_hub, wait_for_message, wait_until


def test_watcher_recovers_from_ended_source_and_rejected_token(caplog):
    with HubProcess("script:sad 2", "--wait") as hub, Watcher(hub.url, hub.token) as watcher:
        wait_until(lambda: watcher.context().emotion == "sad")
        wait_until(lambda: hub.process.poll() is not None)
        original_token, hub.token = hub.token, "another"
        hub.restart("script:happy 600")
        wait_until(lambda: "refused the token" in caplog.text)
        assert watcher.context().note is None
        hub.token = original_token
        hub.restart()
        assert wait_until(lambda: watcher.context(0).shares) == {"happy": 1.0}
    assert watcher.context().status == "stale"


def test_paused_camera_gives_no_note():
    with HubProcess("script:sad 600") as hub, Watcher(hub.url, hub.app_token) as watcher, hub.connect() as operator:
        wait_until(lambda: watcher.context().note)
        operator.control("pause")
        wait_for_message(operator, "person.left")
        wait_until(lambda: watcher.context(0).status == "absent")
        assert watcher.context(0).note is None


def test_presence_only_hub_gives_no_note():
    with HubProcess("script:sad 600", "--presence-only") as hub, Watcher(hub.url, hub.app_token) as watcher:
        wait_until(lambda: watcher.context().status == "not_read")
        assert watcher.context(0).note is None


def test_withdrawal_after_person_has_left_is_counted_by_hub_and_watcher():
    with (
        create_local_hub("script:sad 600", settings=Settings(mode="by-consent")) as hub,
        connect_to_hub(hub) as operator,
        Watcher(hub.url, hub.token) as watcher,
    ):
        wait_for_message(operator, "reading")
        operator.consent(True)
        wait_for_message(operator, "reading", emotion="sad")
        operator.control("pause")
        wait_for_message(operator, "person.left")
        operator.consent(False)
        wait_until(lambda: watcher.context().erasures == 1)
        assert asyncio.run(HubContextClient(hub.url, hub.token).fetch_context(None)).erasures == 1
