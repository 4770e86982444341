from hypothesis import given, settings
from hypothesis import strategies as st

from hci.message_queue import MAX_BYTES, MAX_LAG_S, MessageQueue
from recognizer.messages import PersonLeft, Reading


def make_reading(t, person):
    return Reading(t=t, person=person, primary=True, box=(0, 0, 1, 1), scores=None, emotion=None, unsure="not_read")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([1, 1, 2, "change", "pop"]), max_size=80), st.booleans())
def test_queue_keeps_order_and_replaces_only_stale_readings(steps, lossless):
    queue, put, popped, skipped = MessageQueue(lossless=lossless), [], [], 0
    for index, step in enumerate(steps):
        if step != "pop":
            put.append(PersonLeft(t=index / 8, person=1) if step == "change" else make_reading(index / 8, step))
            skipped += queue.put(put[-1], put[-1])
        elif queue:
            popped.append(queue.pop())
    queued = [queue.pop() for _ in range(len(queue))]
    popped += queued
    missing = [message for message in put if message not in popped]
    assert popped == [message for message in put if message in popped]
    assert len(missing) == skipped
    assert all(message.type == "reading" and not lossless for message in missing)
    for person in (1, 2):
        readings = [message for message in put if message.type == "reading" and message.person == person]
        assert not readings or readings[-1] in popped
        assert lossless or all(readings[-1].t - message.t <= MAX_LAG_S for message in readings if message in queued)


def test_byte_limit_counts_only_queued_items():
    queue = MessageQueue()
    for index in range(50):
        queue.put(make_reading(index, 1), "replaced", MAX_BYTES // 3)
    queue.put(PersonLeft(t=50, person=1), "erased", MAX_BYTES // 3)
    queue.put(PersonLeft(t=50, person=2), "kept", MAX_BYTES // 3)
    assert not queue.overflowing
    assert queue.rewrite(lambda items: [None, None, "changed"]) == ["replaced", "erased"]
    queue.put(make_reading(51, 1), "large", MAX_BYTES)
    assert queue.overflowing
    assert (queue.pop(), queue.overflowing) == ("changed", False)
