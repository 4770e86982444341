"""Serve the kiosk's page. The page connects directly to the hub: `hci serve --by-consent`."""

import argparse
import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hci
from behaviors import Behavior
from recognizer import InputError

KIOSK_DIRECTORY = Path(__file__).parent


class KioskRequestHandler(SimpleHTTPRequestHandler):
    """Serves the files in page/, and /config.json with the hub's URL and the behavior. It serves no token."""

    extensions_map = {".js": "text/javascript"}  # noqa: RUF012  (the Windows registry may map another type)

    def __init__(self, hub_url: str, behavior: Behavior, *handler_arguments: Any) -> None:
        self.hub_url, self.behavior = hub_url, behavior
        self.hub_origin = urlsplit(hub_url)._replace(path="").geturl().replace("ws", "http", 1)
        super().__init__(*handler_arguments, directory=KIOSK_DIRECTORY / "page")

    def do_GET(self) -> None:
        if self.path != "/config.json":
            return super().do_GET()
        config = {"url": self.hub_url, "clientUrl": f"{self.hub_origin}/client.js", "behavior": self.behavior.to_dict()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(config).encode())
        return None

    def end_headers(self) -> None:
        allowed_sources = f"'self' {self.hub_origin} {self.hub_origin.replace('http', 'ws', 1)}"
        self.send_header("Content-Security-Policy", f"default-src {allowed_sources}; frame-ancestors 'none'")
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, *_: Any, **__: Any) -> None:
        """Disable the access log."""


def get_printable_token() -> str:
    """Return the app token if stdout is a terminal, or else the command that prints it, to keep it out of logs."""
    if not sys.stdout.isatty():
        return "$(hci token)"
    if (environment_token := os.environ.get("HCI_TOKEN", "").strip()).startswith("app-"):
        return environment_token
    result = subprocess.run([sys.executable, "-m", "hci", "token"], stdout=subprocess.PIPE, text=True)
    return result.stdout.strip() or sys.exit(result.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.kiosk", description=__doc__)
    parser.add_argument("--hub", metavar="URL", help="by default HCI_URL, or ws://127.0.0.1:8765/ws")
    parser.add_argument("--port", type=int, default=8780, help="the page's port; 0 picks a free one")
    parser.add_argument(
        "--behavior", metavar="FILE", default=KIOSK_DIRECTORY / "kiosk.yaml", help="in place of kiosk.yaml"
    )
    options = parser.parse_args()
    try:
        handler = partial(KioskRequestHandler, hci.connect(options.hub).url, Behavior.load(options.behavior))
        server = ThreadingHTTPServer(("127.0.0.1", options.port), handler)
        print(f"The kiosk is at http://127.0.0.1:{server.server_port}/#token={get_printable_token()}", flush=True)
    except InputError as error:
        sys.exit(f"kiosk: {error}")
    except (OSError, OverflowError) as error:
        sys.exit(f"kiosk: cannot use port {options.port} ({error}): pick another --port")
    with server:
        server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
