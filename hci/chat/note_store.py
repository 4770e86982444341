"""Keep each turn's note, so that every request starts with exactly what the previous one held.

Prompt caches require that, and so does Anthropic's API, which rejects a thinking block if anything before it changed.

A user turn is identified by a hash chain over the text before it. Each stored turn adds a random number to the chain,
so two chats that open with the same words diverge from there. Only those opening turns are ambiguous, and the reply
that follows one tells them apart.

Separately, each thinking block is stored with a digest of the edits that preceded it: notes added, and thinking blocks
removed. A block is sent only while that digest still matches, so a lost note never causes a rejected request.
"""

import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hci.chat import messages as formats
from hci.chat.lru_cache import LruCache
from hci.chat.messages import WORDING, apply_wording, with_note
from hci.context.history import Context
from recognizer.errors import InputError

MAX_KEYS = 10_000
RETRY_WINDOW_S = 60.0
"""Within this time, an unanswered opening turn that is sent again is a retry. Later, it starts a new chat."""
NO_EDITS = 0


@dataclass(slots=True)
class _TurnRecord:
    text: str | None
    """The note, in its wording."""
    as_part: bool = False
    """Clients switch a turn between a string and a list of parts, to move a cache breakpoint. The note must not."""
    was_sent: bool = True
    """False for a turn that was first seen among a request's earlier turns."""
    is_answered: bool = False
    is_continued: bool = False
    salt: int = field(default_factory=lambda: secrets.randbits(60))
    created_at: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class EditedChat:
    """The turns to send in one request, and what `NoteStore.record_reply` needs to know about them."""

    turns: list[Any] = field(default_factory=list)
    new_text: str | None = None
    """The note, if this request is the first to carry it."""
    edit_digest: int = NO_EDITS
    opening: tuple[int, _TurnRecord] | None = None
    """The key and record of the last turn, if that opens the chat."""
    erasure_state: tuple[str | None, int] | None = None


class NoteStore:
    """The notes of any number of chats with one person. It keeps notes and hashes, and no text of a chat."""

    def __init__(self) -> None:
        self._records = LruCache[int, _TurnRecord](MAX_KEYS)
        self._edit_digests = LruCache[int, int](MAX_KEYS)
        """By the hash of a thinking block's signature."""
        self._erasure_state: tuple[str | None, int] | None = None
        self.has_notes = False

    def sync_erasures(self, context: Context) -> None:
        """Erase every note if `context` shows an erasure, or another history, since the previous call."""
        previous_state, self._erasure_state = self._erasure_state, (context.history_id, context.erasures)
        if self.has_notes and previous_state != self._erasure_state:
            self.has_notes = False
            self._records.entries.clear()
            for key in [key for key, digest in self._edit_digests.entries.items() if digest != NO_EDITS]:
                del self._edit_digests.entries[key]

    def edit_chat(
        self,
        turns: Sequence[Any],
        text: str | None,
        *,
        part_type: str | None = None,
        parent_id: str | None = None,
        is_exempt: bool = False,
        is_dry_run: bool = False,
    ) -> EditedChat:
        """Restore the notes in `turns`, add `text` to the last user turn if it is new, and remove stale thinking.

        `parent_id` names the earlier turns that the upstream stores, if any. `is_exempt` sends the last turn with no
        note, even if it had one. `is_dry_run` stores no new turn. Raise `InputError` for an unknown format.
        """
        chat = EditedChat(erasure_state=self._erasure_state)
        last_user_index = formats.find_last_user_turn(turns)
        key, is_opening, is_first = hash(parent_id), True, True
        for index, turn in enumerate(turns):
            if not formats.is_user_turn(turn):
                if formats.is_assistant_turn(turn):
                    key = hash((key, "assistant", formats.get_text(turn).strip()))
                self._append_with_valid_thinking(chat, turn)
                continue
            key = hash((key, "user", formats.get_text(turn)))
            markers = _get_markers(turns[index + 1]) if is_opening and index + 1 < len(turns) else []
            record = self._find_opening(key, markers) if is_opening else self._records.get(key)
            if index == last_user_index and not is_dry_run:
                if not record or (is_exempt and index + 1 == len(turns)):
                    record = _TurnRecord(text, bool(formats.get_parts(turn)), is_continued=bool(markers))
                    chat.new_text, self.has_notes = text, self.has_notes or text is not None
                    self._store_record(key, markers, record)
                chat.opening = (key, record) if is_opening and not markers else None
            elif is_first and markers and not record:  # so that it never takes the note of a later, similar chat
                self._store_record(key, markers, _TurnRecord(None, was_sent=False))
            if record and record.was_sent:
                key, is_opening = hash((key, record.salt)), False
                if record.text is not None:
                    turn = formats.append_text(turn, record.text, part_type, as_part=record.as_part)
                    chat.edit_digest = hash((chat.edit_digest, record.salt))
            chat.turns.append(turn)
            is_first = False
        return chat

    def record_signatures(self, chat: EditedChat, signatures: Iterable[str]) -> None:
        """Bind the thinking blocks with these `signatures`, from the reply to `chat`, to the edits in that request."""
        for signature in signatures:
            self._edit_digests.put(hash(signature), chat.edit_digest)

    def record_reply(self, chat: EditedChat, markers: Sequence[str]) -> None:
        """Record that `chat` was answered. `markers` are the reply's signatures, ids and stripped text."""
        if chat.opening and chat.erasure_state == self._erasure_state:
            key, record = chat.opening
            record.is_answered = True
            self._store_record(key, markers, record)

    def _store_record(self, key: int, markers: Sequence[str], record: _TurnRecord) -> None:
        for record_key in [hash((key, marker)) for marker in markers] or [key]:
            self._records.put(record_key, record)

    def _find_opening(self, key: int, markers: Sequence[str]) -> _TurnRecord | None:
        """Return the record of an opening turn. `markers` are those of the next turn, and empty if there is none."""
        latest = self._records.get(key)
        if latest and latest.is_continued:
            latest = None
        if not markers:
            is_retry = latest and not latest.is_answered and time.monotonic() - latest.created_at < RETRY_WINDOW_S
            return latest if is_retry else None
        # A client may store a reply truncated, or without its reasoning, and then no marker matches.
        record = next(filter(None, (self._records.get(hash((key, marker))) for marker in markers)), latest)
        if record:
            record.is_continued = True
            self._store_record(key, markers, record)
        return record

    def _append_with_valid_thinking(self, chat: EditedChat, turn: Any) -> None:
        stale_signatures = [
            signature
            for signature in formats.get_thinking_signatures(turn)
            if self._edit_digests.get(hash(signature)) != chat.edit_digest
        ]
        if stale_signatures:
            chat.edit_digest = hash((chat.edit_digest, *stale_signatures))
            turn = formats.remove_thinking(turn, stale_signatures)
        if turn is not None:
            chat.turns.append(turn)


def _get_markers(turn: Any) -> list[str]:
    """Return the strings that identify a reply, most specific first."""
    return [*formats.get_thinking_signatures(turn), *formats.get_ids(turn), formats.get_text(turn).strip()]


class ChatNotes:
    """Adds notes to one chat whose requests repeat its earlier turns. Make one for each chat. Not thread-safe.

    A turn's note is fixed when the turn is first sent, so each request starts with exactly what the last one held, as
    prompt caches and Claude's thinking blocks require. The notes are kept in this object only.
    """

    def __init__(self) -> None:
        self._store = NoteStore()
        self._last_request: EditedChat | None = None
        self._known_signatures: set[str] = set()

    def add_to(self, messages: Sequence[Any], context: Context, *, wording: str = WORDING) -> list[Any]:
        """Return a copy of `messages` to send, with the earlier turns' notes, and `context.note` on a new user turn.

        Call it before every request, including those of a tool loop, and keep the result out of your own history.
        If `context` shows that consent was withdrawn, the hub forgot or the session ended, the earlier notes are
        erased. Thinking blocks that were bound to a lost note, or that predate this object, are left out.

        `messages` and `wording` are as for `with_note`, and raise `InputError` likewise; `messages` must list turns.
        """
        with_note(messages, None, wording=wording)  # validates both arguments
        if isinstance(messages, str) or formats.is_part_list(messages):
            raise InputError("messages is a single prompt: expected a list of turns; call with_note instead")
        signatures = {signature for turn in messages for signature in formats.get_thinking_signatures(turn)}
        if self._last_request:
            self._store.record_signatures(self._last_request, signatures - self._known_signatures)
        self._known_signatures |= signatures
        self._store.sync_erasures(context)
        self._last_request = self._store.edit_chat(messages, context.note and apply_wording(context.note, wording))
        return self._last_request.turns
