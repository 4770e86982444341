"""Run a behaviour and its callbacks in this process, with no hub."""

import asyncio
import logging
import threading
from collections.abc import Iterable
from typing import Self

from behaviors import Action, Behavior, Decision, Runner, Signal
from behaviors.definition import Definition
from behaviors.validation import UnknownNameTracker
from hci.callbacks import CallbackDispatcher
from recognizer.messages import Message, Reading
from recognizer.vocabulary import Vocabulary

WARNING_READING_COUNT = 90
"""A cue that is absent from this many readings of a face is logged as unknown."""


class Local:
    """Feeds a behaviour and calls its `@on` functions just as a client does, so that none can block a frame.

    `behavior` is a `Behavior`, a file's path, YAML text or a dictionary. An invalid one raises `InputError`.
    Every method is safe from any thread, a callback's too. Leaving a `with` block waits for the callbacks.
    `async def` callbacks run on `loop`, if one is given.

    With a recognizer's `vocabulary`, a cue or a gesture that it cannot give raises `InputError`. Without it, a cue
    that never comes, or a gesture that looks misspelt, is logged once.
    """

    def __init__(
        self,
        behavior: Definition,
        *,
        loop: asyncio.AbstractEventLoop | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        behavior = Behavior.of(behavior)
        if vocabulary:
            behavior.check(vocabulary)
        self._unknown_names = UnknownNameTracker(behavior)
        self._readings_until_warning = WARNING_READING_COUNT if self._unknown_names.names and not vocabulary else 0
        self._needs_blendshapes = behavior.uses_blendshapes
        self._runner = Runner(behavior)
        self._dispatcher = CallbackDispatcher(loop)
        self._lock = threading.Lock()
        self._t = 0.0

    @property
    def state(self) -> str:
        """The behaviour's current state."""
        return self._runner.state

    def update(self, messages: Iterable[Message]) -> list[Decision]:
        """Process the result of `Recognizer.process`. Start the callbacks, and return the state changes and actions."""
        decisions = []
        for message in messages:
            with self._lock:
                self._t = max(self._t, message.t)
                if self._readings_until_warning:
                    self._check_names(message)
                if self._needs_blendshapes and isinstance(message, Reading) and message.scores is not None:
                    self._check_blendshapes(message)
                decisions += self._dispatch_actions(self._runner.update(message))
        return decisions

    def signal(self, name: str) -> list[Decision]:
        """Tell the behaviour that `name` happened in the app, and return the state changes and actions that follow."""
        return self.update([Signal(t=self._t, name=name)])

    def forget(self) -> list[Decision]:
        """Reset the behaviour and all that it stores about people. Return the decisions that the reset causes."""
        with self._lock:
            return self._dispatch_actions(self._runner.forget())

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until every queued callback has run, for at most `timeout` seconds, and return whether they have."""
        return self._dispatcher.wait(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is None:
            self.wait()

    def _check_names(self, message: Message) -> None:
        tracker = self._unknown_names
        tracker.observe_message(message)
        self._readings_until_warning -= isinstance(message, Reading) and message.primary and message.emotion is not None
        for item in () if self._readings_until_warning else tracker.names:
            if item[0] == "cue" or tracker.is_typo(item):
                logging.getLogger("hci").warning(
                    "behaviour %r: %s", self._runner.behavior.name, tracker.describe_problem(item)
                )

    def _check_blendshapes(self, reading: Reading) -> None:
        if reading.blendshapes is None:
            text = "behaviour %r uses blendshapes, but readings have none: turn them on with Settings(blendshapes=True)"
            logging.getLogger("hci").warning(text, self._runner.behavior.name)
        self._needs_blendshapes = False

    def _dispatch_actions(self, decisions: list[Decision]) -> list[Decision]:
        for decision in decisions:
            if isinstance(decision, Action):
                self._dispatcher.dispatch(decision, self._runner.behavior.callbacks.get(decision.name, ()))
        return decisions
