"""Convert version 1 snapshots and checkpoints, whose conditions were unnamed lists of numbers, to version 2."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import batched
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from behaviors.conditions.base import Condition
from behaviors.conditions.predicates import EmotionCondition, ThresholdCondition
from behaviors.conditions.temporal import CountCondition, DurationCondition, WindowCondition, WindowSample
from behaviors.definition import MAX_TRANSITIONS, Behavior
from behaviors.loading import validate_data
from behaviors.snapshot import STATE_FORMAT_VERSION, TransitionIndex
from behaviors.transition_state import TransitionState

Age = Annotated[float, Field(ge=0, le=1e10)]

_RENAMED_CONTEXT_FIELDS = {
    "entered": "entered_at",
    "away": "absent_user",
    "in_view": "visible_people",
    "met": "first_read_at",
    "read": "read_at",
}


class _SnapshotV1(BaseModel):
    model_config = ConfigDict(defer_build=True)

    behavior: str
    state: str
    reason: str | None = None
    in_state: Age = 0
    cooldowns: dict[TransitionIndex, Age] = Field(default_factory=dict)
    spent: list[TransitionIndex] = Field(default_factory=list, max_length=MAX_TRANSITIONS)
    present: bool | None = None
    kept: dict[TransitionIndex, list[list[Age]]] = Field(default_factory=dict)
    """For each cue and count of a transition: whether it is active, and then the ages of a count's onsets."""


class _MemoryV1(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    definition: str
    state: str
    scene: dict[str, Any]
    started: bool
    settled: float
    was_present: bool | None
    rules: list[list[list[float]]]
    """For each transition: the end of its cooldown and its latch, and then a list for every condition."""


def migrate_snapshot(data: object, behavior: Behavior, transitions: Sequence[TransitionState]) -> object:
    """Return a version 1 snapshot as version 2, and anything else unchanged. Raise `InputError` if it is invalid."""
    if not isinstance(data, Mapping) or data.get("version") != 1:
        return data
    old = validate_data(_SnapshotV1, data, "snapshot")
    saved: dict[int, dict[str, Any]] = {
        index: {"ready_at": old.cooldowns.get(index), "is_latched": index in old.spent}
        for index in (*old.cooldowns, *old.spent)
    }
    for transition in transitions:
        rows, conditions = old.kept.get(transition.index, []), transition.snapshot_conditions
        if rows and len(rows) == len(conditions):
            saved.setdefault(transition.index, {})["conditions"] = list(
                map(_convert_snapshot_row, conditions, rows, strict=True)
            )
    return {
        "version": STATE_FORMAT_VERSION,
        "behavior": old.behavior,
        "state": old.state,
        "fallback_state": _infer_fallback_state(old.state, behavior, transitions),
        "reason": old.reason,
        "entered_at": -old.in_state,
        "was_present": old.present,
        "transitions": saved,
    }


def migrate_memory(
    data: Mapping[str, Any], behavior: Behavior, transitions: Sequence[TransitionState]
) -> Mapping[str, Any]:
    """Return a checkpoint's `memory` as version 2. Raise `ValueError` if it does not match `transitions`."""
    if "version" in data:
        return data
    old = _MemoryV1.model_validate(data)
    saved = {}
    for transition, ((ready_at, is_latched), *rows) in zip(transitions, old.rules, strict=True):
        pairs = zip(transition.condition.iterate_tree(), rows, strict=True)
        conditions = [_convert_memory_row(condition, row) for condition, row in pairs if condition.state]
        saved[transition.index] = {"ready_at": ready_at, "is_latched": bool(is_latched), "conditions": conditions}
    return {
        "version": STATE_FORMAT_VERSION,
        "definition": old.definition,
        "state": old.state,
        "fallback_state": _infer_fallback_state(old.state, behavior, transitions),
        "context": {_RENAMED_CONTEXT_FIELDS.get(key, key): value for key, value in old.scene.items()},
        "has_clock_started": old.started,
        "presence_deadline": old.settled,
        "was_present": old.was_present,
        "transitions": saved,
    }


def _convert_snapshot_row(condition: Condition, row: list[float]) -> dict[str, Any]:
    is_active = any(row[:1])
    if isinstance(condition, CountCondition):
        return {"active_at": 0 if is_active else None, "onsets": sorted(-age for age in row[1:])}
    return {"is_active": is_active}


def _convert_memory_row(condition: Condition, row: list[float]) -> dict[str, Any]:
    match condition, row:
        case EmotionCondition(), _:
            return {"matched_emotions": [name for name, flag in zip(condition.emotions, row, strict=True) if flag]}
        case ThresholdCondition(), [is_active]:
            return {"is_active": bool(is_active)}
        case DurationCondition(), _:
            return dict(zip(("truth", "evaluated_at", "true_seconds", "unknown_seconds"), row, strict=True))
        case WindowCondition(), _:
            totals = zip(("truth", "evaluated_at", "true_seconds", "false_seconds"), row[:4], strict=True)
            samples = [asdict(WindowSample(*values)) for values in batched(row[4:], 3, strict=True)]
            return {**dict(totals), "samples": samples}
        case CountCondition(), [is_active, active_at, _, *onsets]:
            return {"active_at": active_at if is_active else None, "onsets": onsets}
    raise ValueError(f"{len(row)} saved values do not match a {type(condition).__name__}")


def _infer_fallback_state(state: str, behavior: Behavior, transitions: Sequence[TransitionState]) -> str | None:
    """Version 1 did not record how `state` was reached. It came from the face if there is no other path to it."""
    without_face = [transition.definition for transition in transitions if not transition.needs_consent]
    return None if state in behavior.find_reachable_states(without_face) else behavior.initial
