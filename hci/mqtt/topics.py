"""Map hub messages to MQTT topics and payloads, and parse incoming signals. No I/O."""

import json
import math
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from hci.client.inbox import ReceivedMessage
from hci.protocol import SignalRequest, describe_validation_error
from recognizer.errors import InputError

BROADCAST_DEVICE = "all"
MAX_SIGNAL_BYTES = 2048
MAX_ACTION_EXPIRY_S = 7 * 24 * 3600
DEFAULT_TYPES = ("state.changed", "action")
OPTIONAL_TYPES = {
    "presence": ("person.entered", "person.left"),
    "emotions": ("emotion.changed",),
    "gestures": ("gesture",),
    "readings": ("reading",),
    "reasons": (),
}
_TOPIC_LEVEL_PATTERN = r"\w[\w.:-]{0,63}"


@dataclass(frozen=True, slots=True)
class Publication:
    """One MQTT message."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    expires_at: float = math.inf
    """Unix time from which it must no longer be sent."""


class DeviceTopics:
    """The topics and retained state of one hub. `include` lists the keys of `OPTIONAL_TYPES` to publish as well.

    An action expires `action_expiry_s` seconds after it is received from the hub.
    """

    def __init__(
        self, name: str, prefix: str = "hci", include: Iterable[str] = (), action_expiry_s: float = 10
    ) -> None:
        if not 0 < action_expiry_s <= MAX_ACTION_EXPIRY_S:
            raise InputError(
                f"--action-expiry {action_expiry_s:g}: expected more than 0 and at most {MAX_ACTION_EXPIRY_S} seconds"
            )
        self._action_expiry_s = action_expiry_s
        include = set(include)
        if not re.fullmatch(_TOPIC_LEVEL_PATTERN, name) or name == BROADCAST_DEVICE:
            raise InputError(
                f"--device {name[:80]!r}: give up to 64 letters, digits and _.:-, but not {BROADCAST_DEVICE!r}"
            )
        if not re.fullmatch(rf"{_TOPIC_LEVEL_PATTERN}(/{_TOPIC_LEVEL_PATTERN}){{0,7}}", prefix):
            raise InputError(f"--prefix {prefix[:80]!r}: give letters, digits and _.:-, with / between levels")
        if unknown := sorted(include - OPTIONAL_TYPES.keys()):
            raise InputError(f"--include {unknown[0][:80]!r}: choose from {', '.join(OPTIONAL_TYPES)}")
        self.root = f"{prefix}/{name}"
        self.signal_topics = [f"{self.root}/signal", f"{prefix}/{BROADCAST_DEVICE}/signal"]
        self.last_will = Publication(f"{self.root}/state", encode_json({"version": 1, "online": False}), retain=True)
        self._types = [
            *DEFAULT_TYPES,
            *(message_type for category in sorted(include) for message_type in OPTIONAL_TYPES[category]),
        ]
        self.subscription = [*self._types, "status", "forget", "consent.withdrawn"]
        # A reason names emotions and cues ("sad for 3.0 s"), and a source may be a path or a camera's address.
        self._excluded_fields = {"source", "seq"} | (set() if "reasons" in include else {"reason"})
        self._hub_status: dict[str, Any] = {"health": "no_hub"}
        self._states: dict[tuple[str, int | None], str] = {}
        self._run_id, self._event_numbers = secrets.token_hex(4), count(1)

    def build_state(self, dropped_count: int, expired_count: int) -> Publication:
        """Return the only retained message. The last will overwrites it when the device goes offline."""
        behaviors = [{"name": name, "app": app, "state": state} for (name, app), state in self._states.items()]
        fields = {"version": 1, "online": True, **self._hub_status, "behaviors": behaviors}
        fields |= {"dropped": dropped_count, "expired": expired_count}
        return Publication(self.last_will.topic, encode_json(fields), retain=True)

    def convert_message(self, message: ReceivedMessage, now: float) -> Publication | None:
        """Update the state from `message`, received at Unix time `now`, and return its event, if it has one."""
        if message.type == "disconnected":
            self._hub_status, self._states = {"health": "no_hub"}, {}
        elif message.type == "hello" or message.type == "status":
            self._states = {(behavior.name, behavior.app): behavior.state for behavior in message.behaviors}
            if message.type == "hello":
                self._hub_status = {"health": "unknown", "mode": message.mode, "scripted": message.scripted}
            else:
                self._hub_status["health"] = message.health
        elif message.type == "state.changed":
            self._states[message.behavior, message.app] = message.state
        elif message.type == "error":
            return self.build_error(message.message, now)
        if message.type not in self._types:
            return None
        subtopic = message.type.replace(".", "/")
        if message.type == "action" or message.type == "gesture":
            subtopic += f"/{quote(message.name, safe='')}"
        fields = message.model_dump(mode="json", exclude=self._excluded_fields)
        if message.type in DEFAULT_TYPES and "reason" in self._excluded_fields:
            fields.pop("person", None)  # its presence reveals that a face triggered the event
        if message.type == "action":
            fields["expires"] = round(now + self._action_expiry_s, 3)
        return self._build_event(subtopic, fields, now, qos=0 if message.type == "reading" else 1)

    def build_error(self, reason: str, now: float) -> Publication:
        """Return the event that reports a rejected signal."""
        return self._build_event("error", {"type": "error", "message": reason}, now, qos=1)

    def _build_event(self, subtopic: str, fields: dict[str, Any], now: float, qos: int) -> Publication:
        fields |= {"id": f"{self._run_id}-{next(self._event_numbers)}", "time": round(now, 3)}
        if self._hub_status.get("scripted"):
            fields["scripted"] = True
        return Publication(
            f"{self.root}/{subtopic}", encode_json(fields), qos, expires_at=fields.get("expires", math.inf)
        )


def parse_signal(payload: bytes) -> SignalRequest:
    """Read a signal's bare name, or JSON: its name as a string, or an object with `name` and perhaps `behavior`."""
    if len(payload) > MAX_SIGNAL_BYTES:
        raise InputError(f"signal: {len(payload)} bytes, and the limit is {MAX_SIGNAL_BYTES}")
    try:
        text = payload.decode("utf-8-sig").strip()
        if text.startswith(("{", "[", '"')):
            return SignalRequest.model_validate_json(f'{{"name":{text}}}' if text[0] == '"' else text)
        return SignalRequest(name=text)
    except ValidationError as error:
        raise InputError(f"signal: {describe_validation_error(error)}") from None
    except UnicodeError:
        raise InputError("signal: the payload is not UTF-8") from None


def encode_json(fields: dict[str, Any]) -> bytes:
    """Return `fields` as a compact JSON payload."""
    return json.dumps(fields, separators=(",", ":")).encode()
