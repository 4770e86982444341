"""The client's exceptions. Each is an `InputError`, whose text is one line with the cause and the fix."""

from recognizer.errors import InputError


class HubError(InputError):
    """The hub cannot be used as asked."""


class NoHub(HubError, ConnectionError):
    """No hub accepted the first attempt to connect."""

    retry_after = 0.0
    """The seconds that a full hub asked to wait before the next attempt."""


class WrongToken(HubError, PermissionError):
    """The hub refused the token."""


class NoSuchSession(HubError, LookupError):
    """The session that the operator asked for is not at this hub."""


class FellBehind(HubError):
    """The queue of unread messages overflowed and was cleared. Iterating again resumes with new messages."""
