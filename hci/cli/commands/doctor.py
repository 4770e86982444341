"""`hci doctor`."""

from typer import Exit

from hci.cli.options import HubUrlOption, TokenOption
from recognizer.text import escape_control_characters


def doctor(hub: HubUrlOption = None, token: TokenOption = None) -> None:
    """Check cameras, models, settings, the hub and speed."""
    from hci.cli.diagnostics import run_checks

    failed = False
    for topic, finding in run_checks(hub, token):
        print(f"{finding.severity:5}{topic:14}{escape_control_characters(finding.text)}", flush=True)
        failed |= finding.severity == "FIX"
    raise Exit(int(failed))
