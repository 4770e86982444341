"""Admission and budgets. Costs are given, not timed, so the results do not depend on the machine's load."""

import itertools
import json
import math
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

import hci
from hci.hub import admission, rate_limits
from hci.hub.admission import AdmissionController, SessionCost, estimate_initial_cost
from hci.hub.rate_limits import WorkBudget
from recognizer import Settings
from tests.faces import get_clip_frame
from tests.hubs import (
    TOGGLE,
    connect_to_hub,
    connect_to_session,
    create_local_hub,
    send_http_request,
    stream_image,
    wait_for_message,
    wait_until,
)


@pytest.fixture(autouse=True)
def fixed_initial_cost(monkeypatch):
    monkeypatch.setattr(admission, "estimate_initial_cost", lambda: 0.002)


def make_cost(*samples_ms, face_count=1):
    cost, total_s = SessionCost(), 5.0  # a first frame is slow, and is not a sample
    cost.update(1, total_s, face_count)
    for index, sample_ms in enumerate(samples_ms, 1):
        total_s += 10 * sample_ms / 1000
        cost.update(1 + 10 * index, total_s, face_count)
    return cost


@pytest.mark.parametrize(
    ("costs", "capacity"),
    [
        pytest.param([make_cost()], 33, id="unmeasured"),
        pytest.param([make_cost(1.3)] * 10, 51, id="fast"),
        pytest.param([make_cost(20)], 3, id="slow"),
        pytest.param([make_cost(500)], 2, id="never below two"),
        pytest.param([make_cost(1.3, 1.3, 400, 300, 1.3)], 51, id="brief stall"),
        pytest.param([make_cost(1.3), make_cost(300, face_count=32)], 25, id="one expensive visitor"),
    ],
)
def test_capacity_follows_frame_cost(costs, capacity):
    controller = AdmissionController(min_fps=10)
    controller.update(costs, utilization=0.5)
    assert (controller.capacity, controller.is_overloaded) == (capacity, False)


def test_initial_cost_is_higher_on_a_slower_machine(monkeypatch):
    clock = itertools.count(step=0.01)
    monkeypatch.setattr(admission, "time", SimpleNamespace(thread_time=lambda: next(clock)))
    assert estimate_initial_cost.__wrapped__() == pytest.approx(0.015)


def test_sessions_are_shed_only_after_sustained_saturation():
    controller, states = AdmissionController(min_fps=10), []
    for utilization in (1, 0.5, 0.5, 2, 0, 2):
        controller.update([make_cost(5)] * 30, utilization)
        states.append((controller.is_overloaded, controller.should_shed))
    assert states == [(True, False), (True, False), (False, False), (True, False), (True, False), (True, True)]


def test_budget_limits_expensive_visitor_but_not_uniformly_slow_sessions():
    compute_fraction = AdmissionController(min_fps=10).compute_budget_fraction
    assert compute_fraction([make_cost(1.3), make_cost(300)]) == 0.1
    assert compute_fraction([make_cost(), make_cost(300)]) == 0.1
    assert compute_fraction([make_cost(20)] * 3) > 15 * 0.020


@pytest.mark.parametrize("limit", ["fraction", "max_python_fraction"])
def test_budget_allows_a_burst_and_then_its_fraction_of_time(monkeypatch, limit):
    budget, now, work_s = WorkBudget(), 0.0, 0.0
    setattr(budget, limit, 0.1)
    monkeypatch.setattr(rate_limits, "time", SimpleNamespace(monotonic=lambda: now))
    while now < 100:
        now = max(now, budget.ready_at) + 0.05
        budget.charge(0.05)
        work_s += 0.05
    assert work_s == pytest.approx(0.1 * (100 + rate_limits.BUDGET_WINDOW_S), abs=0.1)


def test_hub_at_capacity_refuses_with_retry_after_and_says_so(create_push_hub, monkeypatch):
    monkeypatch.setattr(admission, "estimate_initial_cost", lambda: 1)
    monkeypatch.setattr("hci.hub.push_session_manager.IDLE_AFTER_S", math.inf)
    with create_push_hub(min_fps=10) as hub, connect_to_session(hub, "ann") as ann, connect_to_session(hub, "bo") as bo:
        path = f"/ws?check&token={hci.session_token('cy', secret=hub.token)}"
        for status, headers, _ in (send_http_request(hub, path), send_http_request(hub, "/readyz")):
            assert (status, headers["Retry-After"]) == (503, "5")
        with pytest.raises(hci.NoHub, match="is full") as refused:
            connect_to_session(hub, "cy").receive(30)
        assert refused.value.retry_after == 5
        assert "capacity" in wait_for_message(ann, "status", accepting=False).warnings[0]
        assert send_http_request(hub, "/healthz")[0] == 200
        with connect_to_session(hub, "ann"), connect_to_hub(hub):
            bo.close()
            wait_until(lambda: send_http_request(hub, "/readyz")[0] == 200)


def test_overloaded_hub_warns_and_sheds_its_newest_sessions(monkeypatch, caplog):
    """The analyzer sleeps for 50 ms, so four sessions get 5 frames a second on any machine, or fewer."""

    class SlowAnalyzer:
        cues = {"slow": "Nothing."}  # noqa: RUF012

        def update(self, sight):
            time.sleep(0.05)

    monkeypatch.setattr(admission, "SHED_AFTER_UPDATES", 2)
    with create_local_hub("push", min_fps=10, analyzers=[SlowAnalyzer]) as hub, ExitStack() as stack:
        clients = [stack.enter_context(connect_to_session(hub, name)) for name in "abcd"]
        for client in clients:
            stack.enter_context(stream_image(client, get_clip_frame("happy")))
        assert "overloaded" in wait_for_message(clients[0], "status", overloaded=True).warnings[-1]
        assert [wait_for_message(client, "disconnected").code for client in clients[2:]] == [1013, 1013]
        assert all(client.connected for client in clients[:2])
    assert "overloaded: 4 sessions, capacity 2" in caplog.messages


def test_exhausted_budget_delays_requests_but_not_a_withdrawal():
    with (
        create_local_hub("push", settings=Settings(mode="by-consent")) as hub,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")) as ann,
        connect(f"{hub.url}?types=&token={hci.session_token('ann', secret=hub.token)}") as socket,
    ):
        wait_for_message(ann, "reading")
        ann.consent(True)
        wait_for_message(ann, "reading", emotion="sad")
        (session,) = hub._manager.sessions
        session.budget.ready_at = time.monotonic() + 3600
        socket.send(json.dumps({"type": "behavior", "definition": TOGGLE}))
        wait_until(session.parse_lock.locked)
        ann.consent(False)
        wait_for_message(ann, "consent.withdrawn")
        assert wait_for_message(ann, "status").behaviors == []
        assert not any(subscriber.runners for subscriber in session.fanout.subscribers)
