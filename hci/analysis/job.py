"""Validate a whole `hci analyze` command line before any work starts, then run it."""

import os
import signal
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import reduce
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hci.analysis.dataframe import require_dataframe_extra
from hci.analysis.file_analyzer import AnalysisOptions, AnalysisResult, FileAnalyzer
from hci.analysis.inputs import expand_input_path, is_recording
from hci.analysis.progress import ProgressReporter, ResultWriter
from hci.output_files import OutputFile, check_outputs, translate_os_errors
from recognizer.errors import InputError
from recognizer.pipeline import Recognizer
from recognizer.sources import MEDIA_SUFFIXES
from recognizer.vocabulary import Vocabulary

if TYPE_CHECKING:
    from behaviors import Behavior
    from hci.analysis.image_outputs import ImageOutput

MAX_DECODER_THREADS = 4
MAX_JOBS = 60 if sys.platform == "win32" else 256
"""Windows cannot wait on more handles at once."""
_FORMAT_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}
_UNSUPPORTED_SUFFIXES = frozenset(
    {".arrow", ".db", ".dta", ".feather", ".gz", ".h5", ".hdf5", ".htm", ".html", ".mat", ".npy", ".npz", ".ods"}
    | {".pdf", ".pkl", ".rds", ".sav", ".sqlite", ".tsv", ".xls", ".xlsx", ".xml", ".yaml", ".zip"}
)
"""Suffixes that name a format which is not written, and so must not get JSON lines by default."""


class _AllFilesFailed(Exception):
    """Discards the text output, so that an empty file does not replace an earlier one."""


def select_format(requested_format: str | None, output: Path | None) -> str:
    """Return the key of `FORMATS` for `--format` and `--output`. Raises `InputError` if they conflict."""
    suffix = output.suffix.lower() if output else ""
    if (implied_format := _FORMAT_BY_SUFFIX.get(suffix)) == "parquet" and requested_format:
        raise InputError(f"--format {requested_format} is text, but --output {output} is Parquet: leave out --format")
    if suffix in _UNSUPPORTED_SUFFIXES and not requested_format:
        raise InputError(f"--output {output}: {suffix} files are not written: use .csv, .parquet or .jsonl")
    return requested_format or implied_format or "jsonl"


def run_job(
    paths: list[str],
    options: AnalysisOptions,
    *,
    output: Path | None = None,
    annotate: Path | None = None,
    timeline: Path | None = None,
    report: Path | None = None,
    behaviors: Sequence[Path] = (),
    jobs: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> bool:
    """Return whether every path was analyzed. Each one that was not gets a line on standard error.

    The keyword arguments are the command's options. An invalid one raises `InputError` before any input is read.
    """
    reporter = ProgressReporter(progress=progress)
    files, path_errors = _expand_paths(paths, reporter)
    if not files:
        return False
    # A shell may have given an input as the option's value, as in `-o *.jpg` or `--report *.mp4`.
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report}: give a name ending in .html")
    image_outputs = _create_image_outputs(annotate, timeline, files, options.settings.rotate, overwrite)
    image_paths = [path for image_output in image_outputs for path in image_output.list_paths()]
    output_paths = [*image_paths, *filter(None, (output, report))]
    setting_paths = [value for _, value in options.settings if isinstance(value, Path)]
    check_outputs(output_paths, [*files, options.model, *behaviors, *setting_paths] if output_paths else ())
    if output and output.suffix.lower() in MEDIA_SUFFIXES:
        raise InputError(f"--output {output}: this is for text; write images with --annotate or --timeline")
    if options.format == "parquet":
        require_dataframe_extra(f"--output {output}")
    for image_output in image_outputs:
        image_output.check_existing_files()
    text_file, report_file = (OutputFile(path, overwrite=overwrite) if path else None for path in (output, report))
    if output_paths:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    recognizer = options.recognizer()
    vocabulary = _collect_vocabulary(recognizer, files)
    loaded_behaviors = _load_behaviors(behaviors, vocabulary)
    options = replace(
        options, vocabulary=vocabulary, image_outputs=image_outputs, report=bool(report), behaviors=loaded_behaviors
    )
    if any(behavior.uses_blendshapes for behavior in loaded_behaviors):
        options = replace(options, settings=options.settings.model_copy(update={"blendshapes": True}))
        recognizer = options.recognizer()
    header = text_format.format_header(options.summary) if (text_format := options.create_text_format()) else ""
    needs_bom = options.format == "csv" and not all(map(str.isascii, [*files, *options.regions]))  # for Excel
    for warning in recognizer.warnings:
        reporter.print_line(warning)
    with (
        suppress(_AllFilesFailed),
        closing(reporter),
        _open_text_output(text_file, "utf-8-sig" if needs_bom else "utf-8", options.format == "parquet") as text_stream,
    ):
        writer = ResultWriter(files, text_stream, header, reporter)
        core_count = min(jobs or os.process_cpu_count() or 1, MAX_JOBS)
        with closing(_analyze_files(options, recognizer, files, core_count)) as results:
            writer.write_results(results)
        if len(writer.errors) == len(files):
            raise _AllFilesFailed
    if report_file and len(writer.errors) < len(files):
        from hci.analysis.report.html import write_report

        write_report(report_file, writer.report_data, vocabulary, path_errors + writer.errors)
        if not options.format:
            reporter.print_line(f"wrote {report}")
    return not path_errors and not writer.errors


def _analyze_files(
    options: AnalysisOptions, recognizer: Recognizer, files: list[str], core_count: int
) -> Generator[AnalysisResult]:
    """Use one worker per core, and divide any remaining cores among the video decoders."""
    os.environ.setdefault("PILLOW_BLOCKS_MAX", "16")  # reuse pixel memory: page faults cost a quarter of the time
    if core_count > 1 and len(files) > 1:
        from hci.analysis.process_pool import analyze_in_parallel, split_into_batches

        if (worker_count := min(core_count, len(batches := split_into_batches(files)))) > 1:
            threads = min(core_count // worker_count, MAX_DECODER_THREADS)
            return analyze_in_parallel(replace(options, threads=threads), batches, worker_count)
    return FileAnalyzer(replace(options, threads=min(core_count, MAX_DECODER_THREADS)), recognizer).analyze_file(files)


def _expand_paths(paths: list[str], reporter: ProgressReporter) -> tuple[list[str], list[str]]:
    """Return the files to read, and an error message for each path that gave none."""
    files, errors = [], []
    for path in paths:
        try:
            files += expand_input_path(path, reporter.print_line, recordings=True)
        except InputError as error:
            reporter.print_line(str(error))
            errors.append(str(error))
    return files, errors


def _collect_vocabulary(recognizer: Recognizer, files: list[str]) -> Vocabulary:
    if not (recordings := [file for file in files if is_recording(file) and Path(file).is_file()]):
        return recognizer.vocabulary
    from hci.analysis.recording_reader import extend_with_recorded_vocabulary

    return reduce(extend_with_recorded_vocabulary, recordings, recognizer.vocabulary)


def _load_behaviors(paths: Sequence[Path], vocabulary: Vocabulary) -> list[Behavior]:
    if not paths:
        return []
    from behaviors import Behavior

    return [Behavior.load(path, vocabulary) for path in paths]


def _create_image_outputs(
    annotate: Path | None, timeline: Path | None, files: list[str], rotate: float, overwrite: bool
) -> list[ImageOutput]:
    if not annotate and not timeline:
        return []
    from hci.analysis.image_outputs import AnnotationOutput, TimelineOutput

    return [
        *([AnnotationOutput(annotate, files, rotate, overwrite=overwrite)] if annotate else []),
        *([TimelineOutput(timeline, files, overwrite=overwrite)] if timeline else []),
    ]


@contextmanager
def _open_text_output(output: OutputFile | None, encoding: str, is_parquet: bool) -> Iterator[TextIO]:
    """Yield standard output, or a temporary file that becomes `output` if the block exits without an error."""
    if output is None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with (
        translate_os_errors(output.path),
        output.open_temporary_file() as temporary_file,
        TextIOWrapper(temporary_file, encoding) as text_stream,
    ):
        yield text_stream
        text_stream.flush()
        if is_parquet:
            from hci.analysis.arrow_tables import write_parquet

            write_parquet(temporary_file, output)
        else:
            output.write_atomically(temporary_file)
