"""Check the tokens that callers present to the proxy and the MCP server."""

from hci.auth import (
    Grant,
    InvalidTokenError,
    get_token_role,
    load_operator_token,
    session_token,
    validate_token,
    verify_token,
)


class Authenticator:
    """Verifies tokens offline, since the hub may be down. Verifying session tokens requires the operator's `token`."""

    def __init__(self, token: str | None) -> None:
        self._token = validate_token(token.strip(), "--token") if token else load_operator_token()

    def get_grant(self, token: str) -> Grant:
        """Return the role and the session of `token`, or raise `InvalidTokenError`."""
        if token.isascii() and get_token_role(self._token, token) == "app":  # `--token` is derived from `token`
            return Grant("operator")
        grant = verify_token(token, self._token)
        # Web pages hold app and session tokens, so neither is the operator's, even if `--token` is one of them.
        return Grant("app") if grant.role == "operator" and token.startswith(("app-", "session.")) else grant

    def is_valid(self, token: str) -> bool:
        """Return whether `token` is the operator's token, the app token, or an unexpired session token."""
        try:
            self.get_grant(token)
        except InvalidTokenError:
            return False
        return True

    def create_session_token(self, session: str) -> str:
        """Return a token for `session`."""
        return session_token(session, secret=self._token)
