"""`hci diagram`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, echo


def diagram(behavior: Annotated[Path, Argument(help="A behaviour file.")]) -> None:
    """Print a behaviour as a Mermaid diagram."""
    from behaviors import Behavior
    from behaviors.diagram import format_mermaid

    echo(format_mermaid(Behavior.load(behavior)).encode(), nl=False)
