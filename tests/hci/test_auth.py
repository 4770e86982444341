import os
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from typer.testing import CliRunner

from hci import auth, cli
from recognizer.errors import InputError


def test_concurrent_first_use_creates_one_private_token_file():
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda _: auth.load_operator_token(), range(8)))
    assert tokens == {auth.find_token()}
    assert os.listdir(auth.get_token_path().parent) == ["token"]  # noqa: PTH208
    assert sys.platform == "win32" or stat.S_IMODE(auth.get_token_path().stat().st_mode) == 0o600


def test_token_file_with_bom_and_crlf_reads_the_same():
    auth.get_token_path().write_bytes(b"\xef\xbb\xbfsecret\r\n")
    assert auth.load_operator_token() == "secret"


@pytest.mark.parametrize("content", [b"", b"two secret words", "sécret".encode("utf-16")])
def test_invalid_token_file_is_named_but_not_quoted(content):
    auth.get_token_path().write_bytes(content)
    with pytest.raises(InputError, match=r"the token in .* must be one word") as raised:
        auth.load_operator_token()
    assert "cret" not in str(raised.value)


def test_unwritable_home_raises_unless_token_is_in_environment(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HCI_HOME", str(tmp_path / "file" / "home"))
    with pytest.raises(InputError, match=r"cannot save a token .* set HCI_TOKEN"):
        auth.load_operator_token()
    monkeypatch.setenv("HCI_TOKEN", "mine")
    assert auth.load_operator_token() == "mine"


def test_token_command_prints_app_token_by_default():
    app, operator = (
        CliRunner().invoke(cli.build_app("token"), ["token", *flag]).output.strip() for flag in ([], ["--operator"])
    )
    assert operator == auth.find_token()
    roles = [auth.get_token_role(token, operator) for token in (operator, app, "", None, "é\ud800", app + "0")]
    assert roles == ["operator", "app", None, None, None, None]


@pytest.mark.parametrize("name", ["ann", "a.b", "ann@example.org", "é/ü ?&=", "名" * 200])
def test_session_token_is_url_safe_and_names_its_session(name):
    token = CliRunner().invoke(cli.build_app("token"), ["token", "--session", name]).output.strip()
    assert quote(token, safe="") == token
    assert auth.verify_token(token, auth.find_token())[:2] == ("app", name)


def test_altered_or_expired_session_token_is_refused(monkeypatch):
    token = auth.session_token("ann", seconds=60, secret="secret")
    for index, character in enumerate(token):
        with pytest.raises(auth.InvalidTokenError, match="wrong"):
            auth.verify_token(token[:index] + "10"[character == "1"] + token[index + 1 :], "secret")
    later = time.time() + 62
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(auth.InvalidTokenError, match="expired"):
        auth.verify_token(token, "secret")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        *(({"name": name}, "name") for name in ("", "#1", "a\nb", "x" * 201, 7)),
        *(({"seconds": seconds}, "lasts") for seconds in (0, float("nan"), float("inf"))),
        ({"secret": auth.derive_app_token("secret")}, "only the operator's"),
    ],
)
def test_invalid_session_token_argument_raises(options, expected_text):
    with pytest.raises(InputError, match=expected_text):
        auth.session_token(**{"name": "ann"} | options)
