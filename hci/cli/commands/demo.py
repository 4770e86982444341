"""`hci demo`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from recognizer.errors import InputError


def demo(
    plain: Annotated[bool, Option("--plain", help="Print lines and exit, even in a terminal.")] = False,
    browser: Annotated[bool, Option("--browser", help="Open a page that reads your own face.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="With --browser; 0 picks a free one.")] = 0,
    host: Annotated[str, Option(help="With --browser: this machine's address, to let a phone in.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate; a phone's camera needs https.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key, unless that is in the same file.")] = None,
) -> None:
    """Run the whole system on a bundled clip or, with --browser, on your own face."""
    from hci import demo

    if plain and browser:
        raise InputError("give either --plain or --browser")
    if browser:
        _run_browser_demo(host, port, tls_cert, tls_key)
        return
    if plain or not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        demo.print_events()
    else:
        demo.run_dashboard()
    print(demo.CLOSING_MESSAGE)


def _run_browser_demo(host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
    from hci.cli.options import serve_until_signaled
    from hci.demo import open_browser
    from hci.demo.browser_hub import BrowserDemoHub

    hub = BrowserDemoHub(host, port, tls_cert, tls_key)

    def on_ready() -> None:
        print(f"The demo is at {hub.page_url}\nIt stores no picture. Ctrl-C stops it.", flush=True)
        open_browser(hub.page_url, lambda: print("No browser could be opened: open that address in one.", flush=True))

    serve_until_signaled(hub, on_ready)
