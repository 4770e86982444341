"""Addresses are only parsed here; nothing connects."""

import pytest

from hci.mqtt import Broker
from recognizer.errors import InputError


@pytest.mark.parametrize(
    ("text", "url", "is_unencrypted_remote"),
    [
        ("localhost", "mqtt://localhost:1883", False),
        ("[::1]:99", "mqtt://[::1]:99", False),
        ("broker.example.org", "mqtts://broker.example.org:8883", False),
        (" MQTTS://me:secret@Broker.example.org:1/ ", "mqtts://broker.example.org:1", False),
        ("mqtt://broker.example.org", "mqtt://broker.example.org:1883", True),
    ],
)
def test_remote_url_defaults_to_tls(text, url, is_unencrypted_remote):
    broker = Broker(text)
    assert (broker.url, broker.is_unencrypted_remote) == (url, is_unencrypted_remote)


@pytest.mark.parametrize(
    "text", ["", "http://h", "ws://h:1", "h:0", "h:99999", "a..b", "me:secret/x@h", "me:12?secret@h", "mqtt://h/topic"]
)
def test_invalid_url_raises_without_echoing_password(text):
    with pytest.raises(InputError, match="not a broker's address") as refusal:
        Broker(text)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "options", "reason"),
    [
        ("mqtt://localhost", {"ca_file": __file__}, "write mqtts://"),
        ("localhost", {"ca_file": __file__}, "--ca-file"),
        ("localhost", {"cert": __file__}, "--tls-cert"),
        ("localhost", {"key": __file__}, "--tls-key needs"),
        ("localhost", {"password": "secret"}, "--username"),
    ],
)
def test_conflicting_options_raise(url, options, reason):
    with pytest.raises(InputError, match=reason):
        Broker(url, **options)
