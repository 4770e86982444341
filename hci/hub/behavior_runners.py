"""The behaviours that run on a session's stream: the hub's own, and those that its clients bring."""

import math
import time
import uuid
from collections.abc import Iterable, Mapping

from behaviors import Decision, Runner
from behaviors.replay import Checkpoint
from hci.hub.config import HubConfig
from hci.hub.feeds.base import Feed
from hci.hub.people import PresenceState
from hci.hub.subscribers import Fanout, Subscriber
from hci.protocol import Action, BehaviorStatus, BehaviorStopped, Signal, Snapshot, StateChanged
from recognizer.messages import Message
from recognizer.single_user import SINGLE_USER_ID


class BehaviorRunners:
    """Passes each message to the behaviours, and sends their decisions to the clients that may see them."""

    def __init__(self, config: HubConfig, fanout: Fanout, people: PresenceState, feed: Feed) -> None:
        self.hub_runners = {behavior.name: Runner(behavior) for behavior in config.behaviors}
        """The hub's. A client's are on its `Subscriber`."""
        self.run_id = uuid.uuid4().hex
        """Distinguishes this session's snapshots from another's."""
        self.forgotten_at = -math.inf
        """The Unix time before which snapshots are discarded."""
        self._config, self._fanout, self._people, self._feed = config, fanout, people, feed
        self._uses_blendshapes = False
        self._sync_blendshapes()

    def update(self, message: Message) -> None:
        """Give the next message of the stream to every behaviour."""
        self._send_decisions(self._update_runners(self.hub_runners.values(), message), None)
        for owner in self._fanout.subscribers:
            if not owner.runners or owner.is_closing:
                continue
            if (decisions := self._update_runners(owner.runners.values(), message)) or message.type == "forget":
                self._send_decisions(decisions, owner)
                self.send_snapshot(owner)

    def start(self, owner: Subscriber, runner: Runner, snapshot: Mapping[str, object] | None = None) -> None:
        """Run a client's behaviour from the next message on. `snapshot` is the one that it was made from."""
        owner.runners[runner.behavior.name] = runner
        self._sync_blendshapes()
        decisions = self._apply_missed_events(runner, snapshot) if snapshot else []
        if self._config.settings.single_user:
            runner.expect(SINGLE_USER_ID)
        self._fanout.send(Checkpoint.of(runner, self._fanout.t, owner.number), self._fanout.get_audience(owner))
        self._send_decisions(decisions, owner)
        self.send_snapshot(owner)

    def stop(self, owner: Subscriber) -> None:
        """Send `behavior.stopped` for each behaviour of a client that has disconnected."""
        self._sync_blendshapes()
        for name in owner.runners:
            stopped = BehaviorStopped(t=self._fanout.t, behavior=name, app=owner.number)
            self._fanout.send(stopped, self._fanout.get_audience(owner))

    def send_signal(self, name: str, behaviors: Iterable[str | None], owner: Subscriber | None) -> None:
        """Put a signal into the stream now, for each of the named behaviours of `owner` or of the hub."""
        runners = owner.runners if owner else self.hub_runners
        for behavior in behaviors:
            signal = Signal(t=self._fanout.t, name=name, behavior=behavior, app=owner.number if owner else None)
            self._fanout.send(signal, self._fanout.get_audience(owner))
            if behavior is not None:
                self._send_decisions(self._update_runners([runners[behavior]], signal), owner)

    def withdraw_consent(self) -> None:
        """Reset whatever each behaviour derived from a face, and send the resulting state changes and actions."""
        for owner in (None, *self._fanout.subscribers):
            for runner in (owner.runners if owner else self.hub_runners).values():
                self._send_decisions(runner.withdraw(), owner)

    def send_checkpoints(self, recorder: Subscriber) -> None:
        """Give a recorder what it needs to replay, from here on, each behaviour that it can see."""
        for app, runner in self._list_runners(self._fanout.get_visible_owners(recorder)):
            recorder.send(Checkpoint.of(runner, self._fanout.t, app))
        self.send_snapshot(recorder)

    def send_snapshot(self, owner: Subscriber) -> None:
        """Send a client the snapshots of its behaviours, if it has any."""
        if owner.runners:
            metadata = {"run": self.run_id, "time": time.time(), "person": self._people.primary}
            snapshots = {name: runner.snapshot() | metadata for name, runner in owner.runners.items()}
            owner.send(Snapshot(t=self._fanout.t, snapshots=snapshots, signal=owner.last_signal_id))

    def get_statuses(self, owners: Iterable[Subscriber]) -> list[BehaviorStatus]:
        """Return the status of the hub's behaviours, and of those of `owners`."""
        return [
            BehaviorStatus(
                name=runner.behavior.name,
                app=app,
                states=list(runner.behavior.states),
                state=runner.state,
                reason=runner.reason,
                waiting_for=runner.waiting_for(),
            )
            for app, runner in self._list_runners(owners)
        ]

    def _apply_missed_events(self, runner: Runner, snapshot: Mapping[str, object]) -> list[Decision]:
        """Apply what a behaviour missed while its client was away: a `forget`, the end of consent, another person."""
        taken_at, person = snapshot.get("time"), snapshot.get("person")
        taken_at = taken_at if isinstance(taken_at, int | float) else -math.inf
        if taken_at < self.forgotten_at:
            return runner.forget()
        decisions = runner.withdraw() if self._config.settings.mode != "emotion" else []
        is_comparable = snapshot.get("run") == self.run_id and person is not None
        is_same_person = self._config.settings.single_user or (
            person == self._people.primary if is_comparable else None
        )
        runner.was_away(abs(time.time() - taken_at), same_person=is_same_person)
        return decisions

    def _sync_blendshapes(self) -> None:
        runners = self._list_runners(self._fanout.subscribers)
        if any(runner.behavior.uses_blendshapes for _, runner in runners) != self._uses_blendshapes:
            self._uses_blendshapes = not self._uses_blendshapes
            self._feed.set_blendshapes(self._uses_blendshapes or self._config.settings.blendshapes)

    def _update_runners(self, runners: Iterable[Runner], message: Message) -> list[Decision]:
        decisions = []
        for runner in runners:
            for decision in runner.forget() if message.type == "forget" else runner.update(message):
                decision.person = self._people.last_consenting if runner.by_face else None
                decisions.append(decision)
        return decisions

    def _send_decisions(self, decisions: Iterable[Decision], owner: Subscriber | None) -> None:
        for decision in decisions:
            message_class = Action if decision.type == "action" else StateChanged
            fields = dict(decision) | {"t": self._fanout.t, "app": owner.number if owner else None}
            self._fanout.send(message_class(**fields), self._fanout.get_audience(owner))
            if owner is None and decision.type == "action":
                decision.source = self._feed.name  # one callback serves every session
                callbacks = self.hub_runners[decision.behavior].behavior.callbacks
                self._config.dispatcher.dispatch(decision, callbacks.get(decision.name, ()))

    def _list_runners(self, owners: Iterable[Subscriber]) -> list[tuple[int | None, Runner]]:
        groups = [(None, self.hub_runners), *((owner.number, owner.runners) for owner in owners)]
        return [(app, runner) for app, runners in groups for runner in runners.values()]
