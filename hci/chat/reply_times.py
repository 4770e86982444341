"""Find when a conversation's last reply ended, which is where the next note's time window starts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hci.chat.lru_cache import LruCache
from hci.chat.messages import find_last_user_turn, get_text, is_assistant_turn, is_user_turn

MAX_KEYS = 5000  # at most five per reply


class ChatRequest(NamedTuple):
    """The parts of a request that identify its conversation."""

    turns: Sequence[dict[str, Any]]
    session: str | None = None
    conversation_id: str | None = None
    previous_response_id: str | None = None


class ReplyTimes:
    """The end times of the latest thousand replies, by hashes of their conversations."""

    def __init__(self) -> None:
        self._end_times = LruCache[int, float](MAX_KEYS)

    def record_reply(self, chat: ChatRequest, text: str, ended_at: float, reply_id: str | None = None) -> None:
        """Record that `chat` was answered with `text`, which ended at the Unix time `ended_at`."""
        id_keys = _build_id_keys(chat.session, reply_id, chat.conversation_id)
        for key in id_keys + _build_text_keys(chat.session, chat.turns, text):
            self._end_times.put(key, ended_at)

    def get_last_reply_time(self, chat: ChatRequest) -> float | None:
        """Return when the reply before the last user turn ended, or None for an unknown conversation."""
        turns, keys = chat.turns, _build_id_keys(chat.session, chat.previous_response_id, chat.conversation_id)
        for index in reversed(range(find_last_user_turn(turns) or 0)):
            if is_assistant_turn(turns[index]):
                keys += _build_text_keys(chat.session, turns[:index], get_text(turns[index]))
                break
        return next((end_time for key in keys if (end_time := self._end_times.get(key)) is not None), None)


def _build_id_keys(session: str | None, *ids: str | None) -> list[int]:
    return [hash((session, id_)) for id_ in ids if id_]


def _build_text_keys(session: str | None, turns: Sequence[dict[str, Any]], reply: str) -> list[int]:
    """Return a reply's keys, most specific first. System turns are omitted, since many include the time of day."""
    questions = tuple(get_text(turn) for turn in turns if is_user_turn(turn))
    return [
        hash((session, questions, reply.strip())),
        hash((session, questions[-1:], reply.strip())),  # matches if the client drops its oldest turns
        hash((session, questions)),  # matches if the client stores the reply truncated, or without its reasoning
    ]
