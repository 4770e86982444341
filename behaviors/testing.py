"""Run a behaviour on a script in your own tests: no camera, no hub and no waiting."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import merge
from itertools import count, takewhile
from operator import itemgetter

from behaviors.definition import Behavior, Definition
from behaviors.field_types import describe_unknown_value
from behaviors.messages import Action, Decision, Signal, StateChanged
from behaviors.runner import Runner
from behaviors.validation import UnknownNameTracker
from recognizer.errors import InputError
from recognizer.messages import Message
from recognizer.script.parser import GestureStep, ScriptStep, collect_names, parse_step, split_script
from recognizer.script.simulator import simulate_steps
from recognizer.single_user import SingleUserMapper
from recognizer.vocabulary import BUILT_IN, Vocabulary, extend_vocabulary

_SortKey = tuple[float, float]
"""A message's time, and its rank among the messages of that time."""


@dataclass(frozen=True)
class Outcome:
    """What a behaviour did."""

    state: str
    """The final state."""
    states: list[str]
    """Every state that it entered, in order; the initial one is not among them."""
    actions: list[str]
    """The name of every action, in order."""
    messages: list[Decision]
    """The whole messages, with their times, reasons and data."""
    waiting_for: list[str]
    """The transitions from the final state, with their progress. They explain a failed test."""


def play(
    behavior: Definition, script: str, vocabulary: Vocabulary | None = None, *, single_user: bool = False
) -> Outcome:
    """Run a behaviour on a script such as `sad 4, signal answered, nod`, and return what it did.

    `behavior` is a `Behavior`, a file's path, YAML text or a dictionary. No callback is called. With `single_user`,
    whoever comes back after `absent` is the same person.

    A cue or a gesture that is in neither the script nor `vocabulary` raises `InputError`. With no `vocabulary` it may
    be one of your own, so it raises only if it looks like a typo.
    """
    runner = Runner(Behavior.of(behavior))
    messages = list(run_script(runner, script, vocabulary, single_user=single_user))
    return Outcome(
        state=runner.state,
        states=[message.state for message in messages if isinstance(message, StateChanged)],
        actions=[message.name for message in messages if isinstance(message, Action)],
        messages=messages,
        waiting_for=runner.waiting_for(),
    )


def run_script(
    runner: Runner, script: str, vocabulary: Vocabulary | None = None, *, single_user: bool = False
) -> Iterator[Decision]:
    """Yield the state changes and actions of a runner for a script. The parameters are those of `play`."""
    messages = generate_script_messages(runner.behavior, script, vocabulary)
    for message in SingleUserMapper().remap_person_ids(messages) if single_user else messages:
        yield from runner.update(message)


def generate_script_messages(
    behavior: Behavior, script: str, vocabulary: Vocabulary | None = None
) -> Iterator[Message]:
    """Return the messages of a script in which `signal NAME` is a step too. Nobody leaves at the end."""
    source, known = f"script:{script}", extend_vocabulary(vocabulary or BUILT_IN, behavior.named)
    steps: list[ScriptStep] = []
    signals: list[tuple[_SortKey, Message]] = []
    t, gesture_count = 0.0, 0
    for part in split_script(script):
        word, _, name = " ".join(part.split()).partition(" ")
        if word.lower().removesuffix(":") != "signal":
            steps.append(parse_step(part, known))
            t += steps[-1].seconds
            gesture_count += isinstance(steps[-1], GestureStep)
        elif name in behavior.signals:
            signals.append(((round(t, 6), gesture_count), Signal(t=round(t, 6), source=source, name=name)))
        else:
            raise InputError(f"script step {part[:60]!r}: {describe_unknown_value('signal', name, behavior.signals)}")
    unknown_names = UnknownNameTracker(behavior, extend_vocabulary(vocabulary or BUILT_IN, collect_names(steps)))
    for item in unknown_names.names if vocabulary else filter(unknown_names.is_typo, unknown_names.names):
        raise InputError(f"behaviour {behavior.name!r}: {unknown_names.describe_problem(item)}")
    end = round(t, 6)
    simulated = simulate_steps(steps, source, blendshapes=behavior.uses_blendshapes)
    messages = takewhile(lambda message: message.t < end or message.type in ("tick", "gesture"), simulated)
    return map(itemgetter(1), merge(signals, _add_sort_keys(messages), key=itemgetter(0)))


def _add_sort_keys(messages: Iterable[Message]) -> Iterator[tuple[_SortKey, Message]]:
    """Among messages of one time, sort the tick first, then signals and gestures in script order, then the rest."""
    gesture_indices = count()
    for message in messages:
        rank = -1 if message.type == "tick" else next(gesture_indices) if message.type == "gesture" else math.inf
        yield (message.t, rank), message
