"""The session clock, on simulated arrival times."""

import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hci.hub.feeds.base import LATE_FRAME_S
from hci.hub.feeds.clock import SessionClock

FPS = 15


def run_clock(frames):
    """Return the session time of each `(timestamp, arrival time)`, with ticks between them as a feed sends them."""
    clock, times = SessionClock(frames[0][1] + 1), [0.0]
    for timestamp, received_at in frames:
        min_t = max(times[-1], clock.t + received_at - clock.received_at - LATE_FRAME_S)
        times.append(max(min_t, clock.update(timestamp, received_at, min_t)))
    return times[1:]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    origin=st.floats(0, 2e9),
    resolution=st.sampled_from([0, 0.001, 0.1, 0.5, 1, math.inf]),
    pause=st.floats(0, 3),
    open_time=st.floats(0.2, 3),
    newest_only=st.booleans(),
)
@example(origin=0, resolution=0, pause=0.9, open_time=1.1, newest_only=False)
@example(origin=7.97, resolution=1, pause=0, open_time=1, newest_only=False)
def test_session_time_stays_between_capture_and_arrival_time(origin, resolution, pause, open_time, newest_only):
    """The connection is open for `open_time` and then paused for `pause`, repeatedly. Timestamps are truncated."""
    period, frames = open_time + pause, []
    for captured_at in (index / FPS for index in range(12 * FPS)):
        is_delayed = captured_at % period > open_time
        received_at = (captured_at // period + 1) * period if is_delayed else captured_at
        timestamp = origin + captured_at
        if newest_only and frames and frames[-1][2] == received_at:
            frames.pop()
        frames.append((timestamp - timestamp % resolution if resolution else timestamp, captured_at, received_at))
    times = run_clock([(timestamp, received_at) for timestamp, _, received_at in frames])
    assert times == sorted(times)
    for t, (_, captured_at, received_at) in zip(times, frames, strict=True):
        if received_at > 1:  # one whole-second step at the very start is corrected at the next frame
            assert captured_at - 0.5 <= t - times[0] <= received_at + 0.2


def test_jitter_does_not_reach_session_time():
    times = run_clock([(index / FPS, index / FPS + 0.05 * (index % 3 == 1)) for index in range(50)])
    assert times == pytest.approx([index / FPS for index in range(50)], abs=1e-5)


def test_frames_sent_faster_than_real_time_keep_their_steps():
    assert run_clock([(index * 0.9, index * 0.01) for index in range(20)])[-1] == pytest.approx(19 * 0.9)


def test_clock_that_resumes_where_it_stopped_continues_from_hub_time():
    times = run_clock([(index / FPS, index / FPS + 5 * (index >= 15)) for index in range(45)])
    assert times[15:] == pytest.approx([index / FPS + 5 for index in range(15, 45)], abs=1e-5)
