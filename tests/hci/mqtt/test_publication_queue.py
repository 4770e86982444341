import json

import pytest

from hci.mqtt import DeviceTopics
from hci.mqtt.publication_queue import PublicationQueue
from hci.protocol import StateChanged


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["calm>upset face", "withdraw", "upset>calm"], []),
        (["calm>upset face", "upset>calm", "withdraw"], []),
        (["calm>upset face", "upset>paying", "withdraw"], ["calm>paying"]),
        (
            ["idle>calm", "calm>upset face", "withdraw", "withdraw", "upset>calm", "calm>idle"],
            ["idle>calm", "calm>idle"],
        ),
        (["calm>upset face", "upset>paying", "withdraw", "forget", "paying>idle"], ["calm>idle"]),
    ],
)
def test_later_transitions_do_not_name_erased_state(steps, expected):
    queue, topics = PublicationQueue(), DeviceTopics("pier-1")
    for step in steps:
        if step == "withdraw":
            queue.erase_person(1)
        elif step == "forget":
            queue.erase_all()
        else:
            previous, state = step.removesuffix(" face").split(">")
            person = 1 if step.endswith(" face") else None
            message = StateChanged(t=0, behavior="mood", previous=previous, state=state, reason="", person=person)
            queue.put(topics.convert_message(message, now=0), message)
    published = []
    while queue:
        published.append("{previous}>{state}".format_map(json.loads(queue.peek_oldest().payload)))
        queue.acknowledge_event(queue.peek_oldest())
    assert published == expected
