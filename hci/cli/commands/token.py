"""`hci token`."""

from typing import Annotated

from typer import Option

from recognizer.errors import InputError


def token(
    operator: Annotated[bool, Option("--operator", help="Print the operator's, which controls the camera.")] = False,
    session: Annotated[
        str | None, Option(metavar="NAME", help="Print one that opens only this session of `serve --source push`.")
    ] = None,
    seconds: Annotated[float | None, Option(help="With --session: how long it lasts; by default 12 hours.")] = None,
) -> None:
    """Print the app token, for pages and chatbots."""
    from hci.auth import DEFAULT_TOKEN_LIFETIME_S, derive_app_token, load_operator_token, session_token

    if session is None:
        if seconds is not None:
            raise InputError("--seconds needs --session: no other token expires")
        print(load_operator_token() if operator else derive_app_token(load_operator_token()))
    elif operator:
        raise InputError("give either --operator or --session")
    else:
        print(session_token(session, seconds=DEFAULT_TOKEN_LIFETIME_S if seconds is None else seconds))
