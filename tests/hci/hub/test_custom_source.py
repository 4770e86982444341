"""`hci.Hub` with a user-defined source."""

import queue
from contextlib import suppress

import pytest

from recognizer.errors import InputError
from recognizer.sources import Frame, LiveSource, Source, SourceLost
from tests.faces import get_clip_frame
from tests.hubs import collect_messages, connect_to_hub, create_local_hub, wait_for_message


class ThreeFrameSource(Source):
    def __init__(self):
        super().__init__("slides")

    def __iter__(self):
        return (Frame(get_clip_frame("happy"), n / 10) for n in range(3))

    def close(self):
        pass


class QueuedSource(LiveSource):
    def __init__(self):
        super().__init__("queued")
        self.frames = queue.SimpleQueue()

    def read(self, timeout):
        with suppress(queue.Empty):
            if frame := self.frames.get(timeout=timeout):
                return frame
            raise SourceLost("queued: it is unplugged")
        return None

    def close(self):
        self.closed = True


def test_source_object_plays_once():
    with create_local_hub(ThreeFrameSource()) as hub:
        readings = [message for message in connect_to_hub(hub, lossless=True) if message.type == "reading"]
    assert [(item.source, item.emotion) for item in readings] == [("slides", "happy")] * 3


def test_source_factory_is_called_again_to_loop():
    with create_local_hub(ThreeFrameSource, loop=True) as hub, connect_to_hub(hub) as client:
        assert wait_for_message(client, "person.entered", person=2).t > 0.2


def test_live_source_object_stays_open_during_pause_and_ends_when_lost():
    source = QueuedSource()
    with create_local_hub(source) as hub, connect_to_hub(hub) as client:
        client.control("pause")
        wait_for_message(client, "status", health="paused")
        client.control("resume")
        wait_for_message(client, "status", health="waiting")
        assert not source.closed
        for frame in (Frame(get_clip_frame("happy"), 0), Frame(get_clip_frame("happy"), 0.1), None):
            source.frames.put(frame)
        assert "reading" in [item.type for item in collect_messages(client, "status", detail="queued: it is unplugged")]
        assert list(client)[-1].health == "ended"


def test_lost_live_source_is_recreated_by_factory_and_logged(monkeypatch, caplog):
    monkeypatch.setattr("hci.hub.log.LOG_INTERVAL_S", 0)
    sources = [QueuedSource(), QueuedSource()]
    sources[0].frames.put(None)
    sources[1].frames.put(Frame(get_clip_frame("happy"), 0))
    with create_local_hub(iter(sources).__next__) as hub, connect_to_hub(hub) as client:
        wait_for_message(client, "status", health="lost")
        assert (wait_for_message(client, "reading").emotion, sources[0].closed) == ("happy", True)
    assert caplog.messages[:2] == ["the source is lost: queued: it is unplugged", "the source is sending frames again"]


@pytest.mark.parametrize(
    ("source", "expected_text"), [(0, "the source is int"), (list, "is list"), (ThreeFrameSource(), "only once")]
)
def test_invalid_source_raises(source, expected_text):
    with pytest.raises(InputError, match=expected_text):
        create_local_hub(source, loop=True)
