"""Guided recording: prompts for each expression in turn, timed by the source's clock."""

import math
import sys
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hci.enrollment.capture import CapturedFrame, capture_frames
from hci.sources import open_source
from recognizer.emotions import Emotion
from recognizer.errors import InputError
from recognizer.models.fusion import EnsembleOutputs
from recognizer.pipeline import Recognizer
from recognizer.profiles.fitting import Example

EMOTION_PROMPTS: dict[Emotion, str] = {
    "neutral": "rest your face, as when you read",
    "happy": "smile, with your eyes too",
    "sad": "let the corners of your mouth and your eyelids droop",
    "surprise": "raise your eyebrows, and let your jaw drop",
    "angry": "frown, glare, and press your lips together",
    "fear": "open your eyes wide, and stretch your lips sideways",
    "disgust": "wrinkle your nose, and raise your upper lip",
}
MIN_ROUND_COUNT = 2
"""Cross-validation needs two separate examples of each expression."""
PREPARE_S, HOLD_S = 2.5, 1.5
MIN_READABLE_FRACTION = 0.6
"""The fraction of a hold's frames in which the face must be readable."""
MAX_RETRIES = 2
FACE_TIMEOUT_S = 30.0
STALL_S = 0.5
"""After a longer gap between frames, the schedule restarts at the next frame, so that no prompt is shortened."""


class Prompter(Protocol):
    def print_line(self, line: str) -> None:
        """Show a permanent line."""

    def show_countdown(self, instruction: str, remaining_s: float | None) -> None:
        """Replace the current instruction and its remaining time."""


@dataclass
class _Attempt[Label: str]:
    label: Label
    start: float
    example: list[EnsembleOutputs] = field(default_factory=list)
    rejection_counts: Counter[str | None] = field(default_factory=Counter)
    person_ids: set[int | None] = field(default_factory=set)

    def add_frame(self, frame: CapturedFrame) -> None:
        self.rejection_counts[frame.rejection_reason] += 1
        if frame.outputs:
            self.example.append(frame.outputs)
            self.person_ids.add(frame.person)

    def describe_failure(self) -> str | None:
        if len(self.person_ids) > 1:
            return "another face became the primary one"
        if self.example and self.rejection_counts[None] >= MIN_READABLE_FRACTION * self.rejection_counts.total():
            return None
        return next((reason for reason, _ in self.rejection_counts.most_common() if reason), "no frame arrived")


def run_prompts[Label: str](
    frames: Iterable[CapturedFrame],
    prompter: Prompter,
    prompts: Mapping[Label, str],
    round_count: int = MIN_ROUND_COUNT,
) -> dict[Label, list[Example]]:
    """Return `round_count` examples per label. Retries come last, so a prerecorded video stays on schedule."""
    examples: dict[Label, list[Example]] = {label: [] for label in prompts}
    queue, failure_counts = deque(list(prompts) * round_count), Counter[Label]()
    attempt, attempt_count, reason = None, 0, None

    def start_attempt(t: float) -> _Attempt[Label]:
        nonlocal attempt_count
        attempt_count, label = attempt_count + 1, queue.popleft()
        prompter.print_line(f"{attempt_count:2}/{attempt_count + len(queue)}  {label.upper():8}  {prompts[label]}")
        return _Attempt(label, t)

    def finish_attempt(attempt: _Attempt[Label]) -> None:
        if not (failure := attempt.describe_failure()):
            examples[attempt.label].append(attempt.example)
            return
        failure_counts[attempt.label] += 1
        if failure_counts[attempt.label] > MAX_RETRIES:
            raise InputError(f"gave up on {attempt.label}, as {failure}: fix that, and run the command again")
        prompter.print_line(f"       {failure}, so {attempt.label} will be repeated")
        queue.append(attempt.label)

    for frame in frames:
        reason = frame.rejection_reason
        if attempt is None:
            if reason and frame.t > FACE_TIMEOUT_S:
                raise InputError(f"gave up after {FACE_TIMEOUT_S:.0f} s, as {reason}")
            if reason:
                prompter.show_countdown(f"waiting: {reason}", None)
                continue
            attempt = start_attempt(frame.t)
        if frame.t >= (end := attempt.start + PREPARE_S + HOLD_S):
            finish_attempt(attempt)
            if not queue:
                return examples
            attempt = start_attempt(end if frame.t - end < STALL_S else frame.t)
        if (remaining_s := attempt.start + PREPARE_S - frame.t) > 0:
            prompter.show_countdown(reason or "make the face", remaining_s)
        else:
            attempt.add_frame(frame)
            prompter.show_countdown(reason or "hold it", remaining_s + HOLD_S)
    if attempt is None:
        raise InputError(f"there is nothing to learn from: {reason or 'no frame arrived'}")
    if queue or attempt.describe_failure():
        label = attempt.label if attempt.describe_failure() else queue[0]
        duration = len(prompts) * round_count * (PREPARE_S + HOLD_S)
        raise InputError(
            f"the source ended before {label} was done: a single video must follow the prompts for {duration:.0f} s; "
            "otherwise give a directory with clips or photos of each expression"
        )
    finish_attempt(attempt)
    return examples


class TerminalPrompter:
    """Prints to stderr. For a live source on a terminal, a countdown is redrawn below the printed lines."""

    def __init__(self, *, is_live: bool) -> None:
        self._shows_countdown, self._status = is_live and sys.stderr.isatty(), ""

    def print_line(self, line: str) -> None:
        self.clear_status()
        print(line, file=sys.stderr, flush=True)

    def show_countdown(self, instruction: str, remaining_s: float | None) -> None:
        countdown = "" if remaining_s is None else f"  {math.ceil(remaining_s)} {'#' * math.ceil(8 * remaining_s)}"
        self._draw_status(f"       {instruction}{countdown}")

    def clear_status(self) -> None:
        self._draw_status("")

    def _draw_status(self, status: str) -> None:
        if self._shows_countdown and status != self._status:
            print(f"\r{status:{len(self._status)}}\r", end="", file=sys.stderr, flush=True)
            self._status = status


def record_examples[Label: str](
    source_spec: str,
    ca_file: Path | None,
    recognizer: Recognizer,
    prompts: Mapping[Label, str],
    round_count: int = MIN_ROUND_COUNT,
) -> dict[Label, list[Example]]:
    """Open a camera, stream or video, and run the prompts in the terminal."""
    with open_source(source_spec, ca_file=ca_file) as source:
        prompter = TerminalPrompter(is_live=source.live)
        if source.live:
            prompter.print_line("Sit as you usually do. Make each face as it is named, and hold it until the next is.")
        try:
            return run_prompts(capture_frames(source, recognizer), prompter, prompts, round_count)
        finally:
            prompter.clear_status()
