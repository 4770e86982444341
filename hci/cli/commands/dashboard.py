"""`hci dashboard`."""

import sys
from typing import Annotated

from typer import Option

from hci.cli.options import HubUrlOption, TokenOption
from recognizer.errors import InputError


def dashboard(
    hub: HubUrlOption = None,
    token: TokenOption = None,
    session: Annotated[
        str | None, Option(metavar="NAME", help="Open this session of `serve --source push` at once.")
    ] = None,
) -> None:
    """Watch a hub: people, behaviours, actions and its figures."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the dashboard needs a terminal; `hci record OUT.jsonl` saves a hub's messages instead")

    from hci.dashboard import Dashboard

    app = Dashboard(hub, token, session=session)
    raise app.run() or SystemExit(app.return_code)
