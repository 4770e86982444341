"""`hci analyze`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from hci.cli import options as shared
from recognizer.errors import InputError


def analyze(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Photos, videos, .aedat4 or .jsonl recordings, or directories.")
    ],
    model: shared.ModelOption = "auto",
    format: Annotated[
        Literal["jsonl", "csv", "table"] | None,
        Option(help="Every message (the default), a row per reading, or a line per change.", case_sensitive=False),
    ] = None,
    summary: Annotated[
        bool, Option("--summary", help="Give totals of emotions, cues and gestures, per file and person.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write here and not to standard output; .csv and .parquet select those formats."),
    ] = None,
    annotate: Annotated[
        Path | None, Option(help="Write a copy with the faces labelled: a video, an image, or a directory.")
    ] = None,
    timeline: Annotated[Path | None, Option(help="Draw emotions over time: an image, or a directory.")] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write one page with curves, markers and totals, and no faces.")
    ] = None,
    behavior: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Show this behaviour's decisions in the report; repeatable.")
    ] = None,
    overwrite: shared.OverwriteOption = False,
    region: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]X,Y,W,H",
            help="Only faces whose centre lies here count. With a name it is one participant; repeatable.",
        ),
    ] = None,
    eye: shared.Eye = None,
    rotate: shared.Rotate = None,
    window: shared.Window = None,
    smoothing: shared.Smoothing = None,
    profile: shared.Profile = None,
    single_user: shared.SingleUser = False,
    analyzer: shared.Analyzers = None,
    blendshapes: shared.BlendshapesOption = False,
    custom_cues: shared.CustomCuesOption = None,
    jobs: Annotated[int | None, Option(min=1, help="How many cores to use; by default, all.")] = None,
    progress: Annotated[bool, Option(help="Show progress on standard error.")] = True,
) -> None:
    """Read photos, videos and recordings at full speed."""
    from hci.analysis.file_analyzer import AnalysisOptions
    from hci.analysis.job import run_job, select_format
    from hci.analysis.regions import parse_region_options

    if behavior and not report:
        raise InputError("--behavior is drawn in a report: add --report OUT.html, or print decisions with `hci replay`")
    unnamed_region, named_regions = parse_region_options(region or ())
    if named_regions and eye:
        raise InputError("--eye reads one fixed rectangle, so it cannot be combined with named regions")
    regions = {
        name: rectangle
        for name, text in named_regions.items()
        if (rectangle := shared.build_recognizer_settings(f"--region {name}={text}", region=text).region)
    }
    settings = shared.build_recognizer_settings(
        region=unnamed_region,
        eye=eye,
        rotate=rotate,
        window=window,
        smoothing=smoothing,
        profile=profile,
        single_user=single_user,
        blendshapes=blendshapes,
        custom_cues=custom_cues,
    )
    only_report = report and not (format or summary or output) and sys.stdout.isatty()
    output_format = None if only_report else select_format(format, output)
    succeeded = run_job(
        files,
        AnalysisOptions(settings, model, analyzer or (), format=output_format, summary=summary, regions=regions),
        output=output,
        annotate=annotate,
        timeline=timeline,
        report=report,
        behaviors=behavior or (),
        jobs=jobs,
        overwrite=overwrite,
        progress=progress,
    )
    if not succeeded:
        raise Exit(1)
