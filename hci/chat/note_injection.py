"""Add notes to the proxy's requests, and erase a session's notes when the hub reports an erasure."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import batched
from typing import Any

from hci.chat.authenticator import Authenticator
from hci.chat.hub_context import HubContextClient
from hci.chat.lru_cache import LruCache
from hci.chat.messages import WORDING, apply_wording
from hci.chat.note_store import NO_EDITS, EditedChat, NoteStore
from hci.chat.providers import Dialect
from hci.chat.replies import ReplyScanner, find_signatures
from hci.chat.reply_times import ChatRequest, ReplyTimes
from hci.chat.watcher import Watcher
from hci.context.history import Context
from recognizer.errors import InputError

ERASURE_POLL_INTERVAL_S = 5.0
MAX_CONCURRENT_POLLS = 20
MAX_SESSIONS = 10_000
MAX_IDLE_S = 24 * 3600


class ReplyRecorder:
    """Reads the reply to one chat request, and records what later requests of that chat depend on."""

    def __init__(
        self, chat: ChatRequest, edited: EditedChat, dialect: Dialect, store: NoteStore, reply_times: ReplyTimes
    ) -> None:
        self._chat, self._edited, self._dialect = chat, edited, dialect
        self._store, self._reply_times = store, reply_times
        self._scanner: ReplyScanner | None = None
        self._signatures: list[str] = []

    def read_lines(self, lines: bytes, *, is_streamed: bool) -> None:
        """Read the next whole `lines`. Call it before the caller gets them, since it may send its next request then."""
        if self._scanner is None:
            text_key = self._dialect.streamed_text_key if is_streamed else self._dialect.text_key
            self._scanner = ReplyScanner(text_key, all_ids=self._edited.opening is not None)
        self._scanner.add_lines(lines)
        if self._dialect.has_thinking_signatures:
            signatures = find_signatures(lines)
            self._store.record_signatures(self._edited, signatures)
            self._signatures += signatures

    def close(self) -> None:
        """Record that the reply has ended, whether it is complete or not."""
        if self._scanner:
            text, ids = self._scanner.text, self._scanner.ids
            self._reply_times.record_reply(self._chat, text, time.time(), ids[0] if ids else None)
            self._store.record_reply(self._edited, [*self._signatures, *ids, text.strip()])


class NoteInjector:
    """Adds notes in `wording`, and passes each new one to `on_note`.

    A session's context comes from `context_client`. That of the hub's own camera comes from `watcher`, which is faster.
    """

    def __init__(
        self,
        watcher: Watcher,
        context_client: HubContextClient,
        authenticator: Authenticator,
        wording: str = WORDING,
        on_note: Callable[[str], None] | None = None,
    ) -> None:
        self._watcher, self._context_client, self._authenticator = watcher, context_client, authenticator
        self._wording, self._on_note = wording, on_note
        self._reply_times = ReplyTimes()
        self._stores = LruCache[str | None, tuple[NoteStore, float]](MAX_SESSIONS)
        """Each session's store, and when it was last used."""

    async def edit_request(
        self, body: bytes, dialect: Dialect, session: str | None, *, is_exempt: bool = False, is_dry_run: bool = False
    ) -> tuple[bytes, ReplyRecorder | None]:
        """Return the body to send in place of `body`, and the recorder for its reply.

        A malformed `body` is returned unchanged, for the upstream to reject. The flags are those of `edit_chat`.
        """
        if (parsed := _parse_request(body, dialect, session)) is None:
            return body, None
        fields, chat = parsed
        context = await self._get_context(session, self._reply_times.get_last_reply_time(chat))
        store, _ = self._stores.get(session) or (NoteStore(), 0.0)
        self._stores.put(session, (store, time.monotonic()))
        store.sync_erasures(context)
        try:
            edited = store.edit_chat(
                chat.turns,
                apply_wording(context.note, self._wording) if context.note and not is_exempt else None,
                part_type=dialect.part_type,
                parent_id=chat.previous_response_id or chat.conversation_id,
                is_exempt=is_exempt,
                is_dry_run=is_dry_run,
            )
        except InputError:
            return body, None
        if edited.new_text and self._on_note:
            self._on_note(edited.new_text)
        if edited.edit_digest != NO_EDITS:
            turns = edited.turns[0]["content"] if isinstance(fields[dialect.turns_key], str) else edited.turns
            body = json.dumps(fields | {dialect.turns_key: turns}, separators=(",", ":")).encode()
        return body, None if is_dry_run else ReplyRecorder(chat, edited, dialect, store, self._reply_times)

    async def poll_erasures(self) -> None:
        """Erase the notes of sessions that send no further request. Run until cancelled."""
        while True:
            await asyncio.sleep(ERASURE_POLL_INTERVAL_S)
            entries = self._stores.entries
            for session in [name for name, (_, used_at) in entries.items() if time.monotonic() - used_at > MAX_IDLE_S]:
                del entries[session]
            stores = [(session, store) for session, (store, _) in entries.items() if store.has_notes]
            for batch in batched(stores, MAX_CONCURRENT_POLLS, strict=False):
                await asyncio.gather(*(self._sync_store(session, store) for session, store in batch))

    async def _sync_store(self, session: str | None, store: NoteStore) -> None:
        store.sync_erasures(await self._get_context(session, None))

    async def _get_context(self, session: str | None, since: float | None) -> Context:
        if session is None:
            return self._watcher.context(since)
        return await self._context_client.fetch_context(since, self._authenticator.create_session_token(session))


def _parse_request(body: bytes, dialect: Dialect, session: str | None) -> tuple[dict[str, Any], ChatRequest] | None:
    """Return a request's fields and its chat, or None if it is malformed."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        fields = json.loads(body)
        turns = fields[dialect.turns_key]
        if isinstance(turns, str) and dialect.turns_key == "input":
            turns = [{"role": "user", "content": turns}]
        if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns):
            ids = _get_id(fields.get("conversation")), _get_id(fields.get("previous_response_id"))
            return fields, ChatRequest(turns, session, *ids)
    return None


def _get_id(reference: object) -> str | None:
    id_ = reference.get("id") if isinstance(reference, dict) else reference
    return id_ if isinstance(id_, str) else None
