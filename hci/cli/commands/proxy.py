"""`hci proxy`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hci.cli.options import HubUrlOption, TokenOption
from hci.console import print_error
from recognizer.errors import InputError
from recognizer.text import escape_control_characters


def proxy(
    upstream: Annotated[str, Option(metavar="URL", help="The model's base URL, such as http://127.0.0.1:11434/v1.")],
    upstream_key: Annotated[
        str | None, Option(envvar="HCI_UPSTREAM_KEY", help="The model's own API key, if it needs one.")
    ] = None,
    allow_remote: Annotated[
        bool, Option("--allow-remote", help="Allow a model beyond loopback: emotions will leave this device.")
    ] = False,
    wording: Annotated[
        str | None, Option(metavar="TEXT", help="The text to add to the user's turn, with {note} where the note goes.")
    ] = None,
    show_notes: Annotated[bool, Option("--show-notes", help="Print each note when it is first added.")] = False,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate, to serve https://.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key, unless that is in the same file.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8766,
    hub: HubUrlOption = None,
    token: TokenOption = None,
) -> None:
    """Add a note on the user's expression to an OpenAI, Anthropic or Ollama chatbot."""
    from hci.auth import get_home_directory, validate_token
    from hci.chat import Watcher, endpoint_url
    from hci.chat.authenticator import Authenticator
    from hci.chat.hub_context import HubContextClient
    from hci.chat.messages import WORDING, apply_wording
    from hci.chat.note_injection import NoteInjector
    from hci.chat.ownership import OwnerStore
    from hci.chat.proxy import Proxy
    from hci.hub.listener import create_listening_socket, create_server_ssl_context, is_loopback

    upstream = endpoint_url(upstream, allow_remote=allow_remote)
    wording = WORDING if wording is None else wording
    apply_wording("", wording)  # validates it
    authenticator = Authenticator(token)
    key = validate_token(upstream_key.strip(), "the upstream's key") if upstream_key else None
    if key and authenticator.is_valid(key):
        raise InputError("the upstream's key is one of the hub's tokens, which never go upstream: give the model's own")
    ssl_context = create_server_ssl_context(tls_cert, tls_key)
    owners = OwnerStore(get_home_directory() / "proxy-owners.sqlite3", upstream)
    with create_listening_socket(host, port) as listener, Watcher(hub, token) as watcher:
        if not ssl_context and not is_loopback(listener):
            print_error("tokens and chats will cross the network unencrypted: give --tls-cert")
        on_note = _print_note if show_notes else None
        injector = NoteInjector(watcher, HubContextClient(hub, token), authenticator, wording, on_note)
        address, port = listener.getsockname()[:2]
        url = f"{'https' if ssl_context else 'http'}://{f'[{address}]' if ':' in address else address}:{port}/v1"
        print(f"Serving {upstream} with emotion notes at {url}", flush=True)
        server = Proxy(upstream, upstream_key=key, authenticator=authenticator, injector=injector, owners=owners)
        server.serve(listener, ssl_context)


def _print_note(text: str) -> None:
    print(f"Added: {escape_control_characters(text)}", flush=True)
