"""Options that several commands share. Imports are deferred, to keep `hci --help` fast."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Option

from hci.console import print_error
from recognizer.errors import InputError

if TYPE_CHECKING:
    from hci.hub import Hub
    from recognizer.settings import Settings

ModelOption = Annotated[
    str, Option(help="auto (both fused), face, seen, a model's path, or your own file.py:function.")
]
Window = Annotated[float | None, Option(help="Seconds over which scores are smoothed.")]
Smoothing = Annotated[str | None, Option(metavar="mean|vote", help="Average the scores, or take a majority vote.")]
# These two are lists only so that a repeated flag is an error, and does not replace the first.
Region = Annotated[list[str] | None, Option(metavar="X,Y,W,H", help="Only faces whose centre lies here count.")]
Eye = Annotated[list[str] | None, Option(metavar="X,Y,W,H", help="Read this rectangle as a close-up eye.")]
Rotate = Annotated[float | None, Option(help="Degrees to turn frames clockwise, for a tilted mount.")]
Profile = Annotated[Path | None, Option(help="A personal profile made by `hci enroll`.")]
SingleUser = Annotated[
    bool, Option("--single-user", help="Take whoever is at the camera for one person, who is remembered while away.")
]
CaFileOption = Annotated[
    Path | None, Option(help="A PEM certificate to trust for an https or rtsps camera, in place of the system's.")
]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace an earlier file of that name, but never an input.")
]
Analyzers = Annotated[
    list[str] | None,
    Option(metavar="MODULE:CLASS", help="An analyzer of your own, as squint.py:Squint; repeatable. It runs that code."),
]
BlendshapesOption = Annotated[
    bool, Option("--blendshapes", help="Add the face's movements to each reading, under MediaPipe's names.")
]
CustomCuesOption = Annotated[Path | None, Option(metavar="FILE", help="Cues of your own, made by `hci train-cues`.")]

RECTANGLE_OPTIONS = ("region", "eye")
RECOGNIZER_OPTIONS = [get_args(option)[1] for option in (Window, Smoothing, Region, Eye, Rotate)]


def build_recognizer_settings(location: str | None = None, /, **options: object) -> Settings:
    """Validate options that are named as the fields of `Settings`; None selects the default.

    An error message starts with `location`, or else with the option's flag.
    """
    from pydantic import ValidationError

    from recognizer.settings import Settings

    values = {name: value for name, value in options.items() if value is not None}
    for name in RECTANGLE_OPTIONS:
        if isinstance(repeats := values.get(name), list):
            if len(repeats) != 1:
                hint = "only `hci analyze` takes several, as NAME=X,Y,W,H" if name == "region" else "keep one"
                raise InputError(f"{location or f'--{name}'} is given {len(repeats)} times: {hint}")
            values[name] = repeats[0]
    rectangles = {name: str(values[name]).split(",") for name in RECTANGLE_OPTIONS if name in values}
    try:
        return Settings.model_validate(values | rectangles)
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])
        fix = "give x,y,width,height in whole pixels" if name in rectangles else detail["msg"].lower()
        raise InputError(f"{location or f'--{name} {values[name]}'}: {fix}") from None


HubUrlOption = Annotated[
    str | None,
    Option("--hub", metavar="URL", help="The hub's address. By default HCI_URL, or ws://127.0.0.1:8765/ws."),
]
TokenOption = Annotated[
    str | None,
    Option("--token", help="The hub's token. By default HCI_TOKEN, which other users cannot see, or the token file."),
]


def serve_until_signaled(hub: Hub, on_ready: Callable[[], object]) -> None:
    """Serve until the source ends, or until SIGINT or SIGTERM. Call `on_ready` once the handlers are installed."""
    import asyncio
    import logging
    import signal

    from hci.protocol import PUSH

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            try:
                loop.add_signal_handler(signal_number, hub.stop)
            except NotImplementedError:  # Windows
                signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(hub.stop))
        on_ready()
        await hub.serve()

    handler = logging.StreamHandler()  # not on the root logger, which would also print the libraries' warnings
    handler.setFormatter(logging.Formatter("hci: %(message)s"))
    logging.getLogger("hci").addHandler(handler)
    if hub.exposed:
        contents = "pictures, tokens" if hub.source == PUSH else "tokens"
        print_error(f"{contents} and emotions will cross the network unencrypted: give --tls-cert")
    asyncio.run(serve())
