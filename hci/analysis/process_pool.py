"""Analyze files in worker processes, and yield their results in the order of the files.

`concurrent.futures` would hold a long video's whole text in memory and yield none of it until the end, one killed
worker would fail all its pending files, and its workers would outlive a killed command.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import IO

import cv2

from hci.analysis.file_analyzer import AnalysisOptions, AnalysisResult, FileAnalyzer, FileFinished, FileProgress
from hci.analysis.inputs import get_file_size
from hci.plugins import CUSTOM_MODEL_PATTERN
from recognizer.sources import PHOTO_SUFFIXES
from recognizer.sources.base import format_file_name

MAX_BATCH_FILES, MAX_BATCH_BYTES = 16, 500_000
"""Analyzing a small photo takes little longer than a round trip to a worker, so they are sent in batches."""
SEND_INTERVAL_S = 0.1


def split_into_batches(files: Sequence[str]) -> list[list[str]]:
    """Split `files`, in order, into units of work: several small photos, or any one other file."""
    batches: list[list[str]] = []
    remaining_bytes = 0
    for file in files:
        size = get_file_size(file) if Path(file).suffix.lower() in PHOTO_SUFFIXES else MAX_BATCH_BYTES
        if size >= remaining_bytes or len(batches[-1]) == MAX_BATCH_FILES:
            batches.append([])
            remaining_bytes = MAX_BATCH_BYTES
        batches[-1].append(file)
        remaining_bytes -= size
    return batches


def analyze_in_parallel(
    options: AnalysisOptions, batches: list[list[str]], worker_count: int
) -> Generator[AnalysisResult]:
    """Yield what `FileAnalyzer` would, and each file's progress as it arrives. Closing this stops the workers.

    If a worker dies, the file that it was analyzing finishes with an error, and a new worker takes the others.
    """
    with closing(_WorkerPool(options, batches, worker_count)) as pool, tempfile.TemporaryFile() as file:
        buffer = _ReorderBuffer(file)
        for current_index in range(len(batches)):
            yield from buffer.pop(current_index)
            while pool.unfinished_files[current_index]:
                for index, results in pool.receive_results():
                    if index == current_index:
                        yield from results
                    else:
                        buffer.put(index, [result for result in results if not isinstance(result, FileProgress)])
                        yield from (result for result in results if isinstance(result, FileProgress))


class _WorkerPool:
    """Distributes `batches` over up to `worker_count` processes, which it starts on demand."""

    def __init__(self, options: AnalysisOptions, batches: list[list[str]], worker_count: int) -> None:
        self.unfinished_files = [deque(batch) for batch in batches]
        self._options, self._worker_count = options, worker_count
        self._pending_batches = deque(range(len(batches)))
        self._processes: dict[Connection, BaseProcess] = {}
        self._assigned_batches: dict[Connection, int] = {}
        self._opencv_thread_count = cv2.getNumThreads()
        cv2.setNumThreads(1)  # a worker forked while OpenCV's thread pool exists deadlocks

    def receive_results(self) -> Iterator[tuple[int, list[AnalysisResult]]]:
        """Wait for results, and yield those of each ready worker with the index of their batch."""
        self._assign_batches()
        ready_pipes = wait(self._assigned_batches)
        for pipe in [pipe for pipe in self._assigned_batches if pipe in ready_pipes]:
            index = self._assigned_batches[pipe]
            files = self.unfinished_files[index]
            try:
                results = pipe.recv()
            except EOFError, OSError:
                cause = "its worker died before finishing it; if memory is short, try --jobs 1"
                results = [FileFinished(f"{format_file_name(files[0])}: {cause}")]
                self._remove_worker(pipe)
                if len(files) > 1:
                    self._pending_batches.appendleft(index)
            if isinstance(results[-1], FileFinished):
                files.popleft()
            if not files:
                self._assigned_batches.pop(pipe, None)
                self._assign_batches()
            yield index, results

    def close(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for pipe in [*self._processes]:
            self._remove_worker(pipe)
        cv2.setNumThreads(self._opencv_thread_count)

    def _assign_batches(self) -> None:
        while self._pending_batches and len(self._assigned_batches) < self._worker_count:
            idle_pipe = next((pipe for pipe in self._processes if pipe not in self._assigned_batches), None)
            if idle_pipe and not self._processes[idle_pipe].is_alive():
                self._remove_worker(idle_pipe)
                continue
            pipe = idle_pipe or self._start_worker()
            index = self._assigned_batches[pipe] = self._pending_batches.popleft()
            with suppress(OSError):  # a dead worker is detected on the next read
                pipe.send(list(self.unfinished_files[index]))

    def _start_worker(self) -> Connection:
        # A fork starts at once and shares the models' memory, but is unsafe on other systems and with plugins.
        has_plugins = self._options.analyzers or CUSTOM_MODEL_PATTERN.fullmatch(self._options.model)
        uses_fork = sys.platform == "linux" and not has_plugins
        context = multiprocessing.get_context("fork") if uses_fork else multiprocessing.get_context("spawn")
        pipe, worker_pipe = context.Pipe()
        inherited_pipes = [*self._processes, pipe] if uses_fork else []
        process = context.Process(target=_run_worker, args=(self._options, worker_pipe, inherited_pipes), daemon=True)
        process.start()
        self._processes[pipe] = process
        worker_pipe.close()
        return pipe

    def _remove_worker(self, pipe: Connection) -> None:
        self._assigned_batches.pop(pipe, None)
        pipe.close()
        self._processes.pop(pipe).join()


class _ReorderBuffer:
    """Holds the results of later batches in an anonymous file, so that memory does not grow with a video's length."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: defaultdict[int, list[int]] = defaultdict(list)

    def put(self, batch_index: int, results: list[AnalysisResult]) -> None:
        self._offsets[batch_index].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(results, self._file)
        self._file.flush()  # a worker that is forked later must not inherit buffered bytes

    def pop(self, batch_index: int) -> Iterator[AnalysisResult]:
        for offset in self._offsets.pop(batch_index, ()):
            self._file.seek(offset)
            yield from pickle.load(self._file)
        if not self._offsets:
            self._file.truncate(0)


def _run_worker(options: AnalysisOptions, pipe: Connection, inherited_pipes: list[Connection]) -> None:
    """Analyze each batch received on `pipe`, until the parent closes it or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent receives it too, and terminates its workers
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that temporary files are removed
    for inherited_pipe in inherited_pipes:
        inherited_pipe.close()  # otherwise the parent's death would not end the pipe
    cv2.setNumThreads(1)
    analyzer = FileAnalyzer(options, options.recognizer())
    with suppress(EOFError, ConnectionError):
        while True:
            with closing(analyzer.analyze_file(pipe.recv())) as results:
                unsent_results, send_time = [], time.monotonic() + SEND_INTERVAL_S
                for result in results:
                    unsent_results.append(result)
                    # Sending at the end of each file tells the parent which file a dead worker was analyzing.
                    if isinstance(result, FileFinished) or time.monotonic() >= send_time:
                        pipe.send(unsent_results)
                        unsent_results, send_time = [], time.monotonic() + SEND_INTERVAL_S
