"""A terminal chat that adapts its tone, and checks in when a reply lands badly: `python -m examples.assistant`."""

import os
import sys
from argparse import ArgumentParser

from examples.assistant.app import Assistant, ReplyBackend
from examples.assistant.helpdesk import HelpDesk
from hci.chat import endpoint_url


def main() -> None:
    parser = ArgumentParser("python -m examples.assistant", description="A chat that adapts to how its replies land.")
    parser.add_argument("--upstream", metavar="URL", help="a model's base URL; its key, if any, is HCI_UPSTREAM_KEY")
    parser.add_argument("--llm", metavar="NAME", help="the model's name; by default the first that is listed")
    parser.add_argument("--allow-remote", action="store_true", help="allow a model beyond this device")
    parser.add_argument("--hub", metavar="URL", help="by default HCI_URL, or ws://127.0.0.1:8765/ws")
    options = parser.parse_args()
    if options.llm and not options.upstream:
        parser.error("--llm needs --upstream")
    backend: ReplyBackend = HelpDesk()
    try:
        if options.upstream:
            from examples.assistant.model import LanguageModel

            url = endpoint_url(options.upstream, allow_remote=options.allow_remote)
            backend = LanguageModel(url, options.llm, os.environ.get("HCI_UPSTREAM_KEY", "").strip())
        app = Assistant(backend, options.hub)
    except ModuleNotFoundError:
        sys.exit("assistant: a model needs aiohttp: in your seen-hci directory, run pip install '.[chat]'")
    except ValueError as error:
        sys.exit(f"assistant: {error}")
    app.run()


if __name__ == "__main__":
    main()
