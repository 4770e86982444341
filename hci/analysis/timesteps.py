"""The input of an analysis: timesteps of messages, from the recognizer or from a hub's recording."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from hci.analysis.regions import RegionNames, RegionRecognizer
from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.messages import Gesture, Message, Reading
from recognizer.pipeline import Recognizer
from recognizer.sources import Source, open_file


@dataclass(slots=True)
class Timestep:
    """All messages with one timestamp."""

    t: float
    messages: Sequence[Message]
    """The recognizer's messages, and apps' signals."""
    recorded: Sequence[Message] = ()
    """A recording's unmodified lines, with the hub's times and person ids."""
    is_frame: bool = True
    """False if there was no frame at this time, as for a signal between two frames."""
    image: Image | None = None
    readings: list[Reading] = field(init=False)
    gestures: list[Gesture] = field(init=False)

    def __post_init__(self) -> None:
        self.readings = [message for message in self.messages if isinstance(message, Reading)]
        self.gestures = [message for message in self.messages if isinstance(message, Gesture)]


@dataclass(slots=True)
class AnalysisInput:
    """One photo, video or recording. `timesteps` is in time order, and can be iterated once."""

    name: str
    timesteps: Iterator[Timestep]
    source: Source | None = None
    """The source of its frames; None for a recording."""
    number: int = 1
    """Its 1-based position in its file: an earlier analysis may hold several inputs."""
    region_names: RegionNames = field(default_factory=dict)

    @property
    def fps(self) -> float | None:
        """The nominal frame rate, if known."""
        return self.source.fps if self.source else None


@contextmanager
def open_media_input(file: str, recognizer: Recognizer | RegionRecognizer, threads: int) -> Iterator[AnalysisInput]:
    """Reset `recognizer`, and yield the input that it produces from the frames of `file`. Raises `InputError`."""

    def generate_timesteps(source: Source) -> Iterator[Timestep]:
        for frame in source:
            try:
                messages = recognizer.process(frame.image, frame.t, frame.events)
            except InputError as error:
                raise InputError(f"{source.name}: {error}") from None
            yield Timestep(frame.t, messages, image=frame.image)

    with open_file(file, threads=threads) as source:
        recognizer.reset(source.name)
        yield AnalysisInput(source.name, generate_timesteps(source), source)
