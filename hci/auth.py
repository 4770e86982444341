"""The operator's token, and the app token and session tokens that are derived from it."""

import base64
import hmac
import math
import os
import re
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_config_path

from recognizer.errors import InputError
from recognizer.text import decode_text, escape_control_characters


def get_home_directory() -> Path:
    """Return the directory of the token and settings files, which may not exist yet. `HCI_HOME` overrides it."""
    return Path(os.environ.get("HCI_HOME") or user_config_path("seen-hci", appauthor=False))


REMOTE_TOKEN_HINT = "set HCI_TOKEN, or HCI_HOME to a directory that you can write to"
DEFAULT_TOKEN_LIFETIME_S = 12 * 3600
MAX_TOKEN_LIFETIME_S = 366 * 24 * 3600
MAX_SESSION_NAME_LENGTH = 200
PRIVATE_SESSION_PREFIX = "#"
"""Starts the names that a hub generates for private sessions. A signed name cannot start with it."""

_APP_TOKEN = re.compile(r"app-[0-9a-f]{48}")
_SESSION_TOKEN = re.compile(r"(session\.([\w-]+)\.([0-9]{1,12}))\.([0-9a-f]{48})", re.ASCII)


class InvalidTokenError(InputError):
    """A token is wrong, missing or expired."""


class Grant(NamedTuple):
    """The role and session that a client is authorized for."""

    role: Literal["operator", "app"]
    session: str | None = None
    expires: float | None = None
    """The Unix time at which the connection is closed."""

    @property
    def is_observer(self) -> bool:
        """Whether this is the operator, connected to a visitor's session."""
        return self.role == "operator" and self.session is not None


def get_token_path() -> Path:
    """Return the path of the operator's token file."""
    return get_home_directory() / "token"


def find_token() -> str | None:
    """Return the operator's token from `HCI_TOKEN` or the token file, or None if neither has one."""
    if token := os.environ.get("HCI_TOKEN", "").strip():
        return validate_token(token, "HCI_TOKEN")
    try:
        data = get_token_path().read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise InputError(f"cannot read the token in {get_token_path()} ({error.strerror}): set HCI_TOKEN") from None
    try:
        return validate_token(decode_text(data, get_token_path()).strip(), f"the token in {get_token_path()}")
    except InputError as error:
        raise InputError(f"{error}: delete the file, and the next hub makes another") from None


def load_operator_token() -> str:
    """Return the operator's token. On first use, generate it and save it in a file with mode 0600."""
    if token := find_token():
        return token
    path = get_token_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory, suppress(FileExistsError):
            temporary_path = Path(directory, "token")
            temporary_path.touch(mode=0o600)
            temporary_path.write_text(generate_token() + "\n", encoding="ascii")
            path.hardlink_to(temporary_path)  # atomic: of two hubs that start at once, the first wins
    except OSError as error:
        raise InputError(f"cannot save a token in {path.parent} ({error.strerror}): {REMOTE_TOKEN_HINT}") from None
    return path.read_text(encoding="ascii").strip()


def resolve_operator_token(token: str | None) -> str:
    """Return `token` after validating it, or with None this user's."""
    return load_operator_token() if token is None else validate_token(token, "the token")


def generate_token() -> str:
    """Return a new random token."""
    return secrets.token_hex(24)


def validate_token(token: str, origin: str) -> str:
    """Return `token` if it is valid in an HTTP header. The error names `origin` and never quotes the token."""
    if not token or not all("!" <= character <= "~" for character in token):
        raise InputError(f"{origin} must be one word of ASCII letters, digits and punctuation")
    return token


def derive_app_token(operator_token: str) -> str:
    """Return the token for pages and chatbots, a one-way function of `operator_token`."""
    return "app-" + hmac.digest(operator_token.encode(), b"seen-hci app token", "sha256")[:24].hex()


def get_token_role(token: str | None, operator_token: str) -> Literal["operator", "app"] | None:
    """Return the role of `token`, or None if it is wrong or missing."""
    token_bytes = (token or "").encode(errors="replace")
    if hmac.compare_digest(token_bytes, operator_token.encode()):
        return "operator"
    return "app" if hmac.compare_digest(token_bytes, derive_app_token(operator_token).encode()) else None


def validate_session_name(name: object) -> str:
    """Return `name` if it can name a session, or raise `InputError`."""
    if (
        not isinstance(name, str)
        or not 0 < len(name) <= MAX_SESSION_NAME_LENGTH
        or escape_control_characters(name) != name
        or name.startswith(PRIVATE_SESSION_PREFIX)
    ):
        raise InputError(
            f"a session's name must be a string of 1 to {MAX_SESSION_NAME_LENGTH} printable characters "
            f"that does not start with {PRIVATE_SESSION_PREFIX}"
        )
    return name


def session_token(name: str, *, seconds: float = DEFAULT_TOKEN_LIFETIME_S, secret: str | None = None) -> str:
    """Return a URL-safe token that opens the session `name` on a hub with `--source push`, valid for `seconds`.

    No hub is contacted. `secret` is the operator's token, by default this user's. Whoever holds the result can read
    `name` from it. A bad argument raises `InputError`.
    """
    validate_session_name(name)
    if not 0 < seconds <= MAX_TOKEN_LIFETIME_S:
        raise InputError(f"a session token lasts more than 0 seconds and at most a year, not {seconds:g} s")
    secret = load_operator_token() if secret is None else validate_token(secret.strip(), "the secret")
    if _APP_TOKEN.fullmatch(secret) or _SESSION_TOKEN.fullmatch(secret):
        raise InputError("only the operator's token can sign: set HCI_TOKEN to what `hci token --operator` prints")
    encoded_name = base64.urlsafe_b64encode(name.encode()).decode().rstrip("=")
    claim = f"session.{encoded_name}.{math.ceil(time.time() + seconds)}"
    return f"{claim}.{_sign_claim(claim, secret)}"


def verify_token(token: str | None, operator_token: str) -> Grant:
    """Return the grant of `token`, or raise `InvalidTokenError`."""
    if role := get_token_role(token, operator_token):
        return Grant(role)
    parts = _SESSION_TOKEN.fullmatch(token or "")
    # A proxy may be configured with an app or session token. Pages hold those too, so they must not sign.
    can_sign = not (_APP_TOKEN.fullmatch(operator_token) or _SESSION_TOKEN.fullmatch(operator_token))
    if not (parts and can_sign and hmac.compare_digest(parts[4], _sign_claim(parts[1], operator_token))):
        raise InvalidTokenError(
            "wrong or missing token: send what `hci token` prints, as ?token= or Authorization: Bearer"
        )
    if int(parts[3]) <= time.time():
        raise InvalidTokenError("the session token has expired: get a new one")
    return Grant("app", base64.urlsafe_b64decode(parts[2] + "==").decode(), int(parts[3]))


def _sign_claim(claim: str, operator_token: str) -> str:
    return hmac.digest(operator_token.encode(), f"seen-hci {claim}".encode(), "sha256")[:24].hex()
