"""The configuration and services that all sessions of a hub share. None of it is about a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from behaviors import Behavior
from hci.callbacks import CallbackDispatcher
from hci.hub.log import HubLog
from hci.hub.metrics import HubMetrics
from hci.hub.refusals import REFUSALS
from recognizer.errors import InputError
from recognizer.settings import Settings
from recognizer.vocabulary import Vocabulary


@dataclass(slots=True)
class LoadState:
    """What every `status` reports about the hub's load. A push hub updates it once a second."""

    is_accepting: bool = True
    is_overloaded: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class HubConfig:
    """Raises `InputError` if two `behaviors` share a name, or one uses a name outside `vocabulary`."""

    settings: Settings
    vocabulary: Vocabulary
    behaviors: Sequence[Behavior]
    """Each session runs its own copy of these."""
    preview: bool
    dispatcher: CallbackDispatcher = field(default_factory=CallbackDispatcher)
    metrics: HubMetrics = field(default_factory=HubMetrics)
    load: LoadState = field(default_factory=LoadState)
    log: HubLog = field(default_factory=HubLog)

    def __post_init__(self) -> None:
        for name, count in Counter(behavior.name for behavior in self.behaviors).items():
            if count > 1:
                raise InputError(f"two behaviours are named {name!r}: give each its own name")
        for behavior in self.behaviors:
            behavior.check(self.vocabulary)

    def record_refusal(self, reason: str) -> None:
        """Count and log a refused request, or a connection closed by a limit. `reason` is a key of `REFUSALS`."""
        self.metrics.refusals.labels(reason).inc()
        self.log.write(reason, f"refused a client ({reason}): {REFUSALS[reason].summary}")
