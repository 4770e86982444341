"""Write a batch's results, and its progress, warnings and errors on standard error."""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hci.analysis.file_analyzer import AnalysisResult, FileFinished, FileNote, FileProgress
from hci.analysis.inputs import get_file_size
from hci.console import print_error
from recognizer.sources.base import format_file_name
from recognizer.text import escape_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress

    from hci.analysis.report.data import ReportData

BAR_INTERVAL_S = 0.25
LOG_INTERVAL_S = 10.0


class ProgressReporter:
    """A progress bar on a terminal, or periodic lines in a log. A short run shows neither, and does not import Rich."""

    def __init__(self, *, progress: bool) -> None:
        self._is_enabled = progress
        self._on_terminal = sys.stderr.isatty()
        self._interval = BAR_INTERVAL_S if self._on_terminal else LOG_INTERVAL_S
        self._next_update_time = time.monotonic() + self._interval
        self._bar: Progress | None = None

    def print_line(self, line: str) -> None:
        """Print one line."""
        self.clear()
        print_error(line)

    def is_due(self) -> bool:
        """Whether it is time to call `show_progress` again."""
        return self._is_enabled and time.monotonic() >= self._next_update_time

    def show_progress(self, text: str, fraction: float | None) -> None:
        """Update the display. `fraction` is None when the total is unknown."""
        self._next_update_time = time.monotonic() + self._interval
        if not self._on_terminal:
            self.print_line(text if fraction is None else f"{fraction:.0%}, {text}")
            return
        bar = self._bar = self._bar or _create_bar()
        bar.tasks[0].total = None if fraction is None else 1000  # Rich estimates the time left in whole steps
        bar.update(bar.task_ids[0], description=escape_control_characters(text), completed=1000 * (fraction or 0))
        bar.start()
        bar.refresh()

    def clear(self) -> None:
        """Hide the bar until the next update, so that other lines can be printed."""
        if self._on_terminal:
            self._next_update_time = time.monotonic() + self._interval
        if self._bar and self._bar.live.is_started:
            self._bar.stop()

    close = clear


def _create_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
    from rich.table import Column

    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    bar = Progress(
        *(BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), text),
        console=Console(stderr=True),
        auto_refresh=False,
        expand=True,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    return bar


class ResultWriter:
    """Writes the results of `files` in order. `header` precedes the first text, if there is any."""

    def __init__(self, files: list[str], output: TextIO, header: str, reporter: ProgressReporter) -> None:
        self.errors: list[str] = []
        """One for each file that could not be read."""
        self.report_data: list[ReportData] = []
        self._files, self._output, self._header, self._reporter = files, output, header, reporter
        self._shares_terminal = output.isatty()
        self._sizes = {file: get_file_size(file) for file in files}
        self._total_bytes = sum(map(self._sizes.__getitem__, files)) or 1
        self._finished_count = self._finished_bytes = 0
        self._progress_by_file: dict[str, FileProgress] = {}

    def write_results(self, results: Iterable[AnalysisResult]) -> None:
        """Consume `results`. Raises `OSError` if the text cannot be written."""
        for result in results:
            if isinstance(result, str):
                self._write(result)
            elif isinstance(result, FileNote):
                self._reporter.print_line(result.line)
            elif isinstance(result, FileProgress):
                self._progress_by_file[result.file] = result
            elif isinstance(result, FileFinished):
                self._finish_file(result.error)
            else:
                self.report_data.append(result)
            if self._reporter.is_due() and self._finished_count < len(self._files):
                self._reporter.show_progress(*self._get_progress())

    def _write(self, lines: str) -> None:
        """Flush each frame, so that a reader gets it at once and a closed pipe ends the run."""
        lines, self._header = self._header + lines, ""
        if lines:
            if self._shares_terminal:
                self._reporter.clear()
            self._output.write(lines)
            self._output.flush()

    def _finish_file(self, error: str | None) -> None:
        if error:
            self._reporter.print_line(error)
            self.errors.append(error)
        file = self._files[self._finished_count]
        self._progress_by_file.pop(file, None)
        self._finished_count, self._finished_bytes = self._finished_count + 1, self._finished_bytes + self._sizes[file]

    def _get_progress(self) -> tuple[str, float | None]:
        """Return a description of the first unfinished file, and the fraction of all input bytes that has been read."""
        file, has_many_files = self._files[self._finished_count], len(self._files) > 1
        _, t, duration = self._progress_by_file.get(file, (file, 0.0, None))
        count = f"file {self._finished_count + 1} of {len(self._files)}, " if has_many_files else ""
        total = f" of {duration:.0f}" if duration else ""
        seconds = f"{t:.0f}{total} s, " if t else ""
        partial_bytes = sum(
            self._sizes[progress.file] * min(1.0, progress.t / progress.duration)
            for progress in self._progress_by_file.values()
            if progress.duration
        )
        fraction = (self._finished_bytes + partial_bytes) / self._total_bytes if has_many_files or duration else None
        return count + seconds + format_file_name(file), fraction
