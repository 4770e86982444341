import pytest

from hci.chat import endpoint_url
from hci.cli.commands.proxy import proxy
from recognizer.errors import InputError


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    for name in ("socket.connect", "socket.bind", "getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(f"socket.{name}", lambda *_, **__: pytest.fail("checking an address needs no network"))


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("http://127.0.0.1:11434", "http://127.0.0.1:11434/v1"),
        (" http://LocalHost:8080/v1/ ", "http://LocalHost:8080/v1"),
        ("https://[::1]/openai/v1/chat/completions", "https://[::1]/openai/v1"),
        ("http://localhost:11434/api/chat", "http://localhost:11434/v1"),
        ("http://localhost/v1/messages", "http://localhost/v1"),
    ],
)
def test_url_variants_are_normalized(text, url):
    assert endpoint_url(text) == url


@pytest.mark.parametrize(
    "host", ["model.invalid", "192.0.2.1", "[2001:db8::1]", "127.0.0.1.invalid", "localhost.invalid"]
)
def test_remote_host_requires_allow_remote(host):
    with pytest.raises(InputError, match=r"emotions would leave this device.*--allow-remote"):
        proxy(f"https://{host}/v1")
    assert endpoint_url(f"https://{host}/v1", allow_remote=True) == f"https://{host}/v1"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "localhost:11434",
        "ftp://localhost",
        "http://",
        "http://[",
        "http://localhost:x",
        "http://localhost?key=secret",
        "http://me:secret@localhost",
        "http://localhost:secret@model.invalid",
    ],
)
def test_invalid_url_raises_without_echoing_secret(text):
    with pytest.raises(InputError, match="the model's address must") as error:
        endpoint_url(text, allow_remote=True)
    assert "secret" not in str(error.value)
