"""`hci record`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from hci.cli.options import CaFileOption, HubUrlOption, OverwriteOption, TokenOption
from hci.output_files import OutputFile
from recognizer.errors import InputError


def record(
    context: Context,
    out: Annotated[
        Path,
        Argument(metavar="OUT", help="A file: .jsonl for a hub's messages, .aedat4 for frames and events."),
    ],
    source: Annotated[
        str | None, Option(help="For .aedat4: an event camera, or a webcam, stream or video to simulate events from.")
    ] = None,
    ca_file: CaFileOption = None,
    seconds: Annotated[float | None, Option(help="Stop after this many seconds.")] = None,
    hub: HubUrlOption = None,
    token: TokenOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Save a hub's messages, or a source's frames and events, until they end or Ctrl-C."""
    from hci.analysis.progress import ProgressReporter

    suffix = out.suffix.lower()
    if suffix not in (".aedat4", ".jsonl"):
        raise InputError(f"{out}: end the name in .jsonl for a hub's messages, or in .aedat4 for frames and events")
    OutputFile(out, filter(None, [source]), overwrite=overwrite)  # fail before a camera is opened
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds {seconds:g}: give a number above zero")
    if suffix == ".aedat4":
        _record_source(out, source, ca_file, seconds, overwrite)
        return
    if (origin := context.get_parameter_source("source")) and origin.name == "COMMANDLINE":  # else it is a setting
        raise InputError("a .jsonl recording takes no --source: start `hci serve --source S`, then record")
    from hci.recording.jsonl import record_hub

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    message_count = record_hub(out, hub, token, seconds, overwrite=overwrite)
    ProgressReporter(progress=False).print_line(f"saved {message_count:,} messages in {out}")


def _record_source(out: Path, spec: str | None, ca_file: Path | None, limit: float | None, overwrite: bool) -> None:
    if spec is None or spec.startswith("script:"):
        raise InputError("an .aedat4 recording needs frames: give --source davis, a webcam's number, or a video")
    from hci.analysis.progress import ProgressReporter
    from hci.recording.aedat import record_source
    from hci.sources import open_source

    reporter = ProgressReporter(progress=True)
    received_signals: list[int] = []

    def should_stop(seconds: float) -> bool:
        if reporter.is_due():
            total_seconds = min(filter(None, (limit, source.duration)), default=None)
            reporter.show_progress(
                f"{seconds:.0f} s recorded; Ctrl-C stops", total_seconds and min(1.0, seconds / total_seconds)
            )
        return bool(received_signals) or (limit is not None and seconds >= limit)

    with open_source(spec, ca_file=ca_file) as source:
        for signal_number in (signal.SIGINT, signal.SIGTERM):  # recorded here, and handled between two frames
            signal.signal(signal_number, lambda number, _: received_signals.append(number))
        try:
            writer = record_source(out, source, should_stop, overwrite=overwrite)
        finally:
            reporter.clear()
    for warning in source.warnings:
        reporter.print_line(f"{source.name}: {warning}")
    dropped = f"; {source.dropped:,} frames came too fast and were dropped" if source.dropped else ""
    reporter.print_line(f"saved {writer.frames:,} frames and {writer.events:,} events in {out}{dropped}")
