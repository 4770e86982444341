"""`hci end`."""

from typing import Annotated

from typer import Argument, Option

from hci.cli import options
from recognizer.errors import InputError


def end(
    session: Annotated[str, Argument(metavar="SESSION", help="The session's name, as the dashboard lists it.")],
    refuse_for: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Refuse that name for this long; 0 lifts an earlier refusal.")
    ] = 0,
    hub: options.HubUrlOption = None,
    token: options.TokenOption = None,
) -> None:
    """End one visitor's session on a hub with --source push."""
    import hci

    with hci.connect(hub, token, types=[]) as client:
        client.end_session(session, refuse_for)
        client.subscribe(["sessions"])  # requests are handled in order, so the first listing confirms the one above
        for message in client:
            if message.type == "error":
                raise InputError(message.message)
            if message.type == "disconnected":
                raise InputError(f"the hub did not confirm the request: {message.reason}")
            if message.type == "sessions":
                return
