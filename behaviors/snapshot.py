"""The serialized state of a runner: `RunnerSnapshot` for reconnects, and `RunnerMemory` for recordings."""

from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field

from behaviors.context import EvaluationContext
from behaviors.definition import MAX_TRANSITIONS

STATE_FORMAT_VERSION: Final = 2

TransitionIndex = Annotated[int, Field(ge=0, lt=MAX_TRANSITIONS)]


class SavedTransition(BaseModel):
    """The state of one transition."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    ready_at: float | None = None
    """When its cooldown ends, if one is running."""
    is_latched: bool = False
    conditions: list[dict[str, Any]] = Field(default_factory=list)
    """The fields of each condition's `ConditionState`, in post-order. Empty if all have their defaults."""


class SavedRunner(BaseModel):
    """The fields that both forms have."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    version: Literal[2]
    state: str
    fallback_state: str | None = None
    """If `state` came from the face, the state to which a withdrawal of consent returns."""
    was_present: bool | None = None
    transitions: dict[TransitionIndex, SavedTransition] = Field(default_factory=dict)
    """By index in the behaviour. Transitions in their initial state are omitted."""


class RunnerSnapshot(SavedRunner):
    """What survives a reconnect. Times are relative to the moment of saving, so they are valid on a restarted clock."""

    behavior: str
    reason: Annotated[str, Field(max_length=1000)] | None = None
    entered_at: Annotated[float, Field(ge=-1e10, le=0)] = 0


class RunnerMemory(SavedRunner):
    """Everything that affects a runner's next decisions, with times on the source's clock."""

    definition: str
    """The behaviour's fingerprint."""
    context: EvaluationContext
    has_clock_started: bool
    presence_deadline: float
