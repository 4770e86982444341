import asyncio
import sys
import threading

from behaviors import Action
from hci.callbacks import MAX_QUEUED, CallbackDispatcher
from tests.hubs import wait_until


def make_action(t=0):
    return Action(t=t, behavior="b", name="go")


def test_raising_exiting_or_blocked_callback_does_not_affect_others(caplog):
    dispatcher, release, received = CallbackDispatcher(), threading.Event(), []
    callbacks = [lambda: release.wait(), lambda _: 1 / 0, lambda: sys.exit(), received.append]
    for t in range(5):
        dispatcher.dispatch(make_action(t), callbacks)
    wait_until(lambda: len(received) == 5)
    assert [item.t for item in received] == [0, 1, 2, 3, 4]
    assert not dispatcher.wait(0.01)
    release.set()
    assert dispatcher.wait(30)
    assert caplog.text.count("the callback for 'go' failed") == 10


def test_blocked_callback_has_bounded_queue_and_drops_are_logged(caplog):
    dispatcher, release, received = CallbackDispatcher(), threading.Event(), []
    callbacks = [lambda item: (received.append(item), release.wait())]
    dispatcher.dispatch(make_action(), callbacks)
    wait_until(lambda: received)
    for _ in range(MAX_QUEUED + 3):
        dispatcher.dispatch(make_action(), callbacks)
    release.set()
    assert dispatcher.wait(30)
    assert (len(received), caplog.text.count("dropped action 'go'")) == (MAX_QUEUED + 1, 3)


async def test_async_callback_runs_on_given_loop_or_its_own():
    loops = []

    async def record_loop(_):
        loops.append(asyncio.get_running_loop())

    for dispatcher in (CallbackDispatcher(asyncio.get_running_loop()), CallbackDispatcher()):
        dispatcher.dispatch(make_action(), [record_loop])
        await asyncio.to_thread(dispatcher.wait)
    assert [loop is asyncio.get_running_loop() for loop in loops] == [True, False]
