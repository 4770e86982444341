"""Emotion context for chatbots. These names need no extra; the proxy and the MCP server need `chat`."""

from hci.chat.messages import with_note
from hci.chat.note_store import ChatNotes
from hci.chat.providers import endpoint_url
from hci.chat.replies import reply_text
from hci.chat.watcher import Watcher
from hci.context.history import Context, History

__all__ = ["ChatNotes", "Context", "History", "Watcher", "endpoint_url", "reply_text", "with_note"]
