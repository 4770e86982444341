"""The networks' outputs for the primary person, frame by frame."""

from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from recognizer.errors import InputError
from recognizer.messages import Reading
from recognizer.models.fusion import EnsembleOutputs
from recognizer.pipeline import Recognizer
from recognizer.profiles.fitting import Example
from recognizer.sources import Frame, LiveSource, Source, open_file

READ_TIMEOUT_S = 10.0
MAX_CLIP_S = 20.0
"""Only this much of each clip is read."""
_REJECTION_REASONS = {
    "turned_away": "the face is turned away",
    "too_dark": "the face is too dark",
    "too_small": "the face is too small",
    "covered": "the face is covered",
}


class CapturedFrame(NamedTuple):
    """The primary person in one frame."""

    t: float
    person: int | None
    outputs: EnsembleOutputs | None
    """None if the face was rejected, and on a frame between inference steps."""
    rejection_reason: str | None


def check_capture_arguments(output_path: Path, source_spec: str) -> None:
    """Raise `InputError` for an output that is not a JSON file, or a source that has no images."""
    if output_path.suffix.lower() != ".json":
        fix = "name the file to write, and give what to read as --source"
        raise InputError(f"{output_path} does not end in .json: {fix}")
    if source_spec.startswith("script:"):
        raise InputError("this command needs images: give --source a camera, a stream, a video or a directory")


def capture_frames(source: Source, recognizer: Recognizer) -> Iterator[CapturedFrame]:
    recognizer.reset()
    previous_outputs = None
    for frame in _read_frames(source):
        try:
            messages = recognizer.process(frame.image, frame.t, frame.events)
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
        outputs = recognizer.ensemble_outputs
        unsure = next((m.unsure for m in messages if isinstance(m, Reading) and m.primary), None)
        reason = None if outputs else _REJECTION_REASONS.get(unsure or "", "no face is in view")
        yield CapturedFrame(frame.t, recognizer.primary, None if outputs is previous_outputs else outputs, reason)
        previous_outputs = outputs


def _read_frames(source: Source) -> Iterator[Frame]:
    if not isinstance(source, LiveSource):
        yield from source
        return
    while frame := source.read(READ_TIMEOUT_S):
        yield frame
    raise InputError(f"{source.name}: no frame arrived for {READ_TIMEOUT_S:.0f} s")


def read_example(path: Path, recognizer: Recognizer, warn: Callable[[str], None]) -> Example:
    """Return the outputs for the first readable person in a file. If there are none, `warn` gets the reason."""
    try:
        with open_file(str(path)) as source:
            frames = list(takewhile(lambda frame: frame.t < MAX_CLIP_S, capture_frames(source, recognizer)))
    except InputError as error:
        warn(f"skipped {error}")
        return []
    first_person = next((frame.person for frame in frames if frame.outputs), None)
    example = [frame.outputs for frame in frames if frame.outputs and frame.person == first_person]
    if not example:
        warn(f"skipped {path}: {frames[-1].rejection_reason if frames else 'it has no frames'}")
    return example


def read_examples[Label](
    files: Mapping[Path, Label], recognizer: Recognizer, warn: Callable[[str], None]
) -> dict[Label, list[Example]]:
    """Return one example for each file that has a readable face, by label."""
    examples: dict[Label, list[Example]] = {label: [] for label in files.values()}
    for path, label in files.items():
        if example := read_example(path, recognizer, warn):
            examples[label].append(example)
    return examples
