"""Frames that wait together are read together, and each gives what it would alone."""

import math
import struct
import time
from itertools import islice
from queue import SimpleQueue

import cv2
import pytest

from hci.hub.feeds import scheduler as scheduler
from hci.hub.feeds.push import PushFeed
from recognizer import Recognizer
from recognizer.sources.jpeg_frame import PushedFrame, downscale_frame
from tests.faces import CLIP, read_frames


class StageRecorder(Recognizer):
    """Records each stage that it completes. It may fail after the first."""

    fails = False

    def in_stages(self, image, t, events=None):
        for messages in super().in_stages(image, t, events):
            self.stages.append(self.source)
            yield messages
            if self.fails:
                raise ZeroDivisionError


class SchedulerHarness:
    """Sessions on one scheduler, whose frames all arrive at once."""

    def __init__(self, names):
        self.scheduler, self.stages, self.t = scheduler.FrameScheduler(), [], 0
        self.recognizers = {name: StageRecorder(source=name) for name in names}
        self.updates = {name: SimpleQueue() for name in names}
        self.feeds = {n: PushFeed(n, item, self.scheduler, self.updates[n].put) for n, item in self.recognizers.items()}
        for name in names:
            self.recognizers[name].stages = self.stages
        self.scheduler.start()

    def send(self, jpegs):
        """Return each session's update for its frame."""
        self.stages.clear()

        def push_frame():
            for name, jpeg in jpegs.items():
                self.feeds[name].push_frame(1, struct.pack(">d", self.t) + jpeg, pytest.fail)

        self.scheduler.submit_task(self.feeds["a"], push_frame)
        updates = {name: self.updates[name].get(timeout=60) for name in jpegs}
        self.t += 0.125
        return updates


@pytest.fixture(scope="module")
def jpegs():
    frames = islice(read_frames(CLIP), 0, 300, 4)
    return [cv2.imencode(".jpg", downscale_frame(image, 320 * 240))[1].tobytes() for image, _ in frames]


@pytest.fixture
def harness(monkeypatch):
    """Scheduling does not depend on timing."""
    for name, value in {
        "MAX_BATCHED_COST_S": math.inf,
        "MAX_FRAMES_READ_PER_S": math.inf,
        "BACKOFF_FACTOR": -1,
    }.items():
        monkeypatch.setattr(scheduler, name, value)
    harness = SchedulerHarness("abc")
    yield harness
    harness.scheduler.stop(60)


def test_batched_sessions_get_same_messages_as_unbatched(harness, jpegs):
    reference, emotions = {name: Recognizer(source=name) for name in "abc"}, set()
    for n in range(25):
        sent, t = {name: jpegs[25 * i + n] for i, name in enumerate("abc")}, harness.t
        for name, update in harness.send(sent).items():
            assert update.messages == reference[name].process(PushedFrame(t, sent[name], False).decode(), t)
            emotions |= {message.emotion for message in update.messages if message.type == "reading"}
        assert "".join(harness.stages) == ("abcabcabc" if n else "aaabbbccc")  # a first frame's cost is unknown
    assert len(emotions) > 1


def test_expensive_frames_are_not_batched(harness, jpegs, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_BATCHED_COST_S", -1)
    for jpeg in jpegs[:3]:
        harness.send(dict.fromkeys("abc", jpeg))
        assert "".join(harness.stages) == "aaabbbccc"


def test_failure_between_stages_affects_only_its_session(harness, jpegs):
    harness.send(dict.fromkeys("abc", jpegs[0]))
    harness.recognizers["b"].fails = True
    updates = harness.send(dict.fromkeys("abc", jpegs[1]))
    assert "".join(harness.stages) == "abcacac"
    assert isinstance(updates.pop("b"), ZeroDivisionError)
    assert all(update.messages[0].emotion == "neutral" for update in updates.values())


def test_stopped_scheduler_reports_no_backlog(harness, jpegs):
    def build_backlog():
        for feed in harness.feeds.values():
            feed.push_frame(1, struct.pack(">d", 0) + jpegs[0], pytest.fail)
        results.put(harness.scheduler.has_backlog())
        unblock.get(timeout=60)

    results, unblock = SimpleQueue(), SimpleQueue()
    harness.scheduler.submit_task(harness.feeds["a"], build_backlog)
    assert results.get(timeout=60)
    harness.scheduler.stop(0)
    unblock.put(True)
    assert not harness.scheduler.has_backlog()


def test_session_over_budget_waits_without_stalling_while_others_are_read(harness, jpegs):
    harness.send(dict.fromkeys("abc", jpegs[0]))
    throttled = harness.feeds["a"]
    throttled.budget.ready_at = time.monotonic() + 3600
    throttled.push_frame(1, struct.pack(">d", harness.t) + jpegs[1], pytest.fail)
    throttled.poll_idle(time.monotonic() + 60)
    harness.send(dict.fromkeys("bc", jpegs[1]))
    assert (set(harness.stages), harness.updates["a"].empty()) == ({"b", "c"}, True)
    throttled.budget.ready_at = 0
    harness.send({"b": jpegs[2]})
    assert harness.updates["a"].get(timeout=60).health == "ok"
