"""Read a hub's recording, or the JSON lines of an earlier analysis, as timesteps."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from behaviors.messages import Action, StateChanged
from behaviors.replay import RecorderConnected, RecordingLine, read_messages_of_types
from hci.analysis.regions import REGION_NAME_PATTERN, RegionNames
from hci.analysis.timesteps import AnalysisInput, Timestep
from recognizer.errors import InputError
from recognizer.messages import TICK_S, EmotionChanged, Gesture, Message, PersonEntered, Reading
from recognizer.single_user import SingleUserMapper
from recognizer.sources.base import format_file_name
from recognizer.vocabulary import NAME_PATTERN, Vocabulary

_FORWARDED_TYPES = frozenset(
    {"tick", "reading", "gesture", "emotion.changed", "person.entered", "person.left", "signal"}
)


class _HealthStatus(Message):
    """The part of a hub's `status` message that distinguishes a stopped camera from an empty scene."""

    type: Literal["status"]
    health: str


class _RegionEntered(PersonEntered):
    """`person.entered` as an analysis with named regions writes it."""

    region: str | None = Field(default=None, exclude=True)


_MESSAGE_TYPES = RecordingLine | PersonEntered | EmotionChanged | StateChanged | Action | _HealthStatus


def extend_with_recorded_vocabulary(vocabulary: Vocabulary, file: str) -> Vocabulary:
    """Add the cues and gestures that a hub declared, or that an earlier analysis holds.

    An unreadable file adds nothing here, and is reported when it is analyzed.
    """
    cues: dict[str, str] = {}
    gestures: dict[str, str] = {}
    with suppress(InputError):
        for message in read_messages_of_types(Path(file), RecorderConnected | Reading | Gesture):
            if isinstance(message, RecorderConnected):
                cues, gestures = dict(message.vocabulary.cues), dict(message.vocabulary.gestures)
                break
            if isinstance(message, Reading):
                cues |= dict.fromkeys(message.cues, "")
            else:
                gestures[message.name] = ""
    return Vocabulary(_append_new_names(vocabulary.cues, cues), _append_new_names(vocabulary.gestures, gestures))


def _append_new_names(known: Mapping[str, str], recorded: Mapping[str, str]) -> dict[str, str]:
    new_names = (name for name in recorded if name not in known and NAME_PATTERN.fullmatch(name))
    return {**known, **{name: recorded[name] for name in new_names}}


def read_recorded_inputs(file: str, *, single_user: bool = False) -> Iterator[AnalysisInput]:
    """Yield one input for a hub's recording, or one for each source of an earlier analysis. Raises `InputError`."""
    name, is_empty, region_names = format_file_name(file), True, _read_region_names(file)
    for (number, source_name), messages in groupby(read_messages_of_types(Path(file), _MESSAGE_TYPES), _SourceKey()):
        is_empty = False
        timesteps = _group_timesteps(messages, source_name or name)
        yield AnalysisInput(
            source_name or name,
            _map_to_single_user(timesteps) if single_user and not region_names else timesteps,
            number=number,
            region_names=region_names,
        )
    if is_empty:
        raise InputError(f"{name}: holds no messages: give a file from `hci record` or `hci analyze --format jsonl`")


def has_blendshapes(file: str) -> bool:
    """Whether any reading of a recording has blendshapes. Raises `InputError`."""
    return any(read_messages_of_types(Path(file), Reading, '"blendshapes"'))


def _read_region_names(file: str) -> RegionNames:
    messages = read_messages_of_types(Path(file), _RegionEntered, '"person.entered"')
    names = {message.person: message.region for message in messages if message.region}
    return {person: name for person, name in sorted(names.items()) if REGION_NAME_PATTERN.fullmatch(name)}


class _SourceKey:
    """A `groupby` key: the number and name of the analyzed file that a message is from. Constant for a hub."""

    def __init__(self) -> None:
        self._key: tuple[int, str | None] = (0, None)
        self._t, self._is_hub_recording = -math.inf, False

    def __call__(self, message: Message) -> tuple[int, str | None]:
        self._is_hub_recording = self._is_hub_recording or message.type == "hello" or message.seq is not None
        if message.source and not self._is_hub_recording:
            if message.source != self._key[1] or message.t < self._t:
                self._key = (self._key[0] + 1, message.source)
            self._t = message.t
        return self._key


def _group_timesteps(messages: Iterable[Any], name: str) -> Iterator[Timestep]:
    """Keep the hub's times and person ids. Both reset when the hub restarts, so later ones are offset."""
    present: set[int] = set()
    is_healthy, run, t = True, None, -math.inf
    time_offset = 0.0
    epoch: float | None = None  # the Unix time of this input's t = 0
    max_id = id_offset = 0
    for hub_time, group in groupby(messages, attrgetter("t")):
        lines, forwarded, types = list(group), [], set()
        for line in lines:
            types.add(message_type := line.type)
            if message_type == "hello":
                if run not in (None, line.run):
                    elapsed_s = line.started - epoch if line.started and epoch is not None else -math.inf
                    time_offset, id_offset = max(t + TICK_S - hub_time, elapsed_s), max_id
                epoch = line.started - time_offset if line.started else None
                present, is_healthy, run = set(), True, line.run
            elif message_type == "status":
                is_healthy = line.health == "ok"
            elif message_type == "reading":
                present.add(line.person)
                is_healthy, max_id = True, max(max_id, id_offset + line.person)
            elif message_type == "person.left":
                present.discard(line.person)
            if message_type in _FORWARDED_TYPES and (message_type != "gesture" or NAME_PATTERN.fullmatch(line.name)):
                line.source, line.seq = name, None
                forwarded.append(line)
        t = max(t, round(hub_time + time_offset, 6))
        if t != hub_time or id_offset:
            forwarded = [_offset_message(message, t, id_offset) for message in forwarded]
        is_empty_frame = is_healthy and not present and not types.isdisjoint(("tick", "person.left"))
        yield Timestep(t, forwarded, lines, is_frame="reading" in types or is_empty_frame)


def _map_to_single_user(timesteps: Iterable[Timestep]) -> Iterator[Timestep]:
    mapper = SingleUserMapper()
    for timestep in timesteps:
        yield replace(timestep, messages=list(mapper.remap_person_ids(timestep.messages)))


def _offset_message(message: Any, t: float, id_offset: int) -> Any:
    return message.model_copy(
        update={"t": t} | ({"person": message.person + id_offset} if hasattr(message, "person") else {})
    )
