"""`hci serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hci.cli import options as options
from recognizer.errors import InputError


def serve(
    source: Annotated[
        str, Option(help="A camera's index, a file, demo, a URL, davis[:SERIAL], dv://…, script:TEXT, or push.")
    ] = "0",
    behavior: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A behaviour to run for everyone; repeatable.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate, to serve wss://.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key, unless that is in the same file.")] = None,
    ca_file: options.CaFileOption = None,
    loop: Annotated[bool, Option("--loop", help="Play a file or a script again and again.")] = False,
    wait: Annotated[bool, Option("--wait", help="Play nothing until the first client has joined.")] = False,
    preview: Annotated[bool, Option("--preview", help="Let the operator see a small image.")] = False,
    max_sessions: Annotated[
        int, Option(min=1, max=1000, help="With --source push: how many sessions may be connected at once.")
    ] = 100,
    min_fps: Annotated[
        float,
        Option(min=0, max=15, help="With --source push: the frame rate that admission protects; 0 turns it off."),
    ] = 10,
    linger: Annotated[
        float, Option(min=0, max=3600, help="With --source push: seconds that a session outlives its last connection.")
    ] = 30,
    presence_only: Annotated[bool, Option("--presence-only", help="Compute no emotion at all.")] = False,
    by_consent: Annotated[bool, Option("--by-consent", help="Compute emotion only for one who agrees.")] = False,
    single_user: options.SingleUser = False,
    model: options.ModelOption = "auto",
    window: options.Window = None,
    smoothing: options.Smoothing = None,
    region: options.Region = None,
    eye: options.Eye = None,
    rotate: options.Rotate = None,
    profile: options.Profile = None,
    blendshapes: options.BlendshapesOption = False,
    custom_cues: options.CustomCuesOption = None,
    analyzer: options.Analyzers = None,
) -> None:
    """Run the recognizer, behaviours and the hub that apps subscribe to."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # opening a stream blocks where Python would not see Ctrl-C

    import os
    import threading
    from functools import partial

    from behaviors import Behavior
    from hci.cli.options import serve_until_signaled
    from hci.hub import Hub
    from hci.hub.feeds import get_source_vocabulary
    from hci.plugins import load_analyzers, load_model
    from hci.sources import open_source

    if presence_only and by_consent:
        raise InputError("give either --presence-only (nobody is read) or --by-consent (only one who agrees is)")
    if single_user and by_consent:
        raise InputError("give either --single-user (who is remembered while away) or --by-consent (who is forgotten)")
    mode = "presence-only" if presence_only else "by-consent" if by_consent else "emotion"
    analyzers = load_analyzers(analyzer)
    vocabulary = get_source_vocabulary(source, analyzers, custom_cues)
    hub = Hub(
        partial(open_source, source, ca_file=ca_file) if ca_file and "://" in source else source,
        behaviors=[Behavior.load(path, vocabulary) for path in behavior or ()],
        model=load_model(model),
        analyzers=analyzers,
        settings=options.build_recognizer_settings(
            mode=mode,
            window=window,
            smoothing=smoothing,
            region=region,
            eye=eye,
            rotate=rotate,
            profile=profile,
            single_user=single_user,
            blendshapes=blendshapes,
            custom_cues=custom_cues,
        ),
        host=host,
        port=port,
        tls_cert=tls_cert,
        tls_key=tls_key,
        loop=loop,
        wait=wait,
        preview=preview,
        max_sessions=max_sessions,
        min_fps=min_fps,
        linger=linger,
    )
    scripted = " (scripted, no camera)" if hub.source.startswith("script:") else ""
    serve_until_signaled(hub, lambda: print(f"Serving {hub.source!r}{scripted} at {hub.url}", flush=True))
    if threading.active_count() > 1:
        os._exit(0)  # or Python would wait for the read of a stalled camera to time out
