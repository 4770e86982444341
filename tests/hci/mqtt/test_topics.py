import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.mqtt import DeviceTopics
from hci.mqtt.topics import parse_signal
from hci.protocol import Action
from recognizer.errors import InputError


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=40) | st.sampled_from(["a/b", "+", "#", "../signal", "\0"]))
def test_action_name_is_encoded_as_one_topic_level(name):
    event = DeviceTopics("pier-1").convert_message(Action(t=1, behavior="b", name=name), now=5)
    *levels, last = event.topic.split("/")
    assert levels == ["hci", "pier-1", "action"] and not set(last) & set("+#\0")
    assert json.loads(event.payload)["name"] == name


@pytest.mark.parametrize("payload", [b"open", b" open\r\n", b"\xef\xbb\xbfopen", b'"open"', b'{"name": "open"}\n'])
def test_signal_payload_variants_are_parsed(payload):
    assert parse_signal(payload).name == "open"


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"name": "open"', "Invalid JSON"),
        (b'{"nmae": "open"}', "name: Field required"),
        (b'{"type": "control", "name": "pause"}', "type"),
        (b"[]", "object"),
        (b"\xff\xfe", "UTF-8"),
        (b" ", "at least 1"),
        (b"x" * 3000, "limit is 2048"),
    ],
)
def test_invalid_signal_raises_with_cause(payload, reason):
    with pytest.raises(InputError, match=reason):
        parse_signal(payload)


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=40) | st.text('{}[]":,name \\', max_size=20).map(str.encode))
def test_arbitrary_payload_parses_or_raises_input_error(payload):
    with suppress(InputError):
        assert parse_signal(payload).name


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        *(((name,), "--device") for name in ("", "all", "a/b", "+", "#", "$SYS", "a\n", "x" * 65)),
        (("a", "hci/#"), "--prefix"),
        (("a", "hci", ["pictures"]), "--include"),
        *((("a", "hci", [], seconds), "--action-expiry") for seconds in (0, -1, float("nan"), float("inf"))),
    ],
)
def test_invalid_device_options_raise(arguments, option):
    with pytest.raises(InputError, match=option):
        DeviceTopics(*arguments)
