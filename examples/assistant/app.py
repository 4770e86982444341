"""The chat. The context sets the tone of each answer, and the behaviour decides when to check in."""

import re
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import ClassVar, Protocol

from textual import work
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import Footer, Input, Static

import hci
from examples.assistant.tone import Tone, choose_tone
from hci.chat import Context, History

BEHAVIOR = Path(__file__).with_name("behavior.yaml")
TYPES = ["reading", "gesture", "person.left", "forget", "consent.withdrawn", "tick", "action"]
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
STATUS_DESCRIPTIONS = {
    "ok": "Nothing stands out, so the next question carries no note.",
    "absent": "Nobody is in view.",
    "unsure": "I cannot tell how you look, so I do not guess.",
    "stale": "No fresh reading. The chat works without one.",
    "not_read": "This hub reads no emotion.",
}


class ReplyBackend(Protocol):
    label: str
    greeting: str

    def stream_reply(self, turns: list[dict[str, str]], tone: Tone, context: Context) -> AsyncIterator[str]: ...


class TextBubble(Static):
    """Plain text: markup is not parsed, and terminal control characters are removed."""

    def __init__(self, text: str, title: str, classes: str) -> None:
        super().__init__(markup=False, classes=classes)
        self.set_text(text, title)

    def set_text(self, text: str, title: str | None = None) -> None:
        if (text := CONTROL_CHARACTERS.sub("", text)) != self.content:
            self.update(text)
        if title and title != self.border_title:
            self.border_title = title


class Assistant(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "stop", "Stop the answer"), ("ctrl+q", "quit", "Quit")]

    def __init__(self, backend: ReplyBackend, hub: str | None = None) -> None:
        super().__init__()
        self.backend = backend
        self.client = hci.connect(hub, behavior=BEHAVIOR, types=TYPES, forever=True)
        self.history = History()
        self.turns: list[dict[str, str]] = []
        self.replied_at: float | None = None
        self.connection_error: str | None = "connecting"

    @property
    def is_replying(self) -> bool:
        return any(worker.group == "reply" and not worker.is_finished for worker in self.workers)

    def compose(self) -> ComposeResult:
        yield TextBubble(f"Assistant · {self.backend.label}", "", "title")
        yield VerticalScroll(TextBubble(self.backend.greeting, "Assistant", "plain"), can_focus=False)
        yield TextBubble("", "", "reading")
        yield Input(placeholder="Type a question and press Enter")
        yield Footer()

    def on_mount(self) -> None:
        self.consume_hub_messages()
        self.set_interval(0.25, self.render_context)

    @work
    async def consume_hub_messages(self) -> None:
        async with self.client:
            async for message in self.client:
                self.history.add(message)
                if message.type == "hello":
                    self.connection_error = None
                elif message.type == "disconnected":
                    self.connection_error = message.reason
                elif message.type == "action" and (message.behavior, message.name) == ("assistant", "check_in"):
                    self.check_in(str(message.data["text"]))

    def render_context(self) -> None:
        """Show the user all that the assistant knows about them."""
        context = self.history.context(self.replied_at)
        if self.connection_error:
            text = f"The chat works, but without a camera: {self.connection_error}."
        else:
            text = context.note or STATUS_DESCRIPTIONS[context.status]
        source = "a script shows" if context.scripted else "the camera sees"
        for panel in self.query(".reading").results(TextBubble):
            panel.set_text(text, f" What {source} · next answer: {choose_tone(context)} ")

    def check_in(self, text: str) -> None:
        if self.turns and not self.is_replying:
            self.turns[-1]["content"] += f"\n\n{text}"  # many models reject consecutive assistant turns
            self.add_bubble(text, "Assistant · checking in", "check-in")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip() and not self.is_replying:
            self.run_reply(event.value.strip())
            event.input.clear()

    @work(group="reply")
    async def run_reply(self, question: str) -> None:
        context = self.history.context(self.replied_at)
        tone, answer = choose_tone(context), ""
        user_turn = {"role": "user", "content": question}
        self.add_bubble(question, "You", "user")
        bubble = self.add_bubble("…", f"Assistant · {tone}", tone)
        self.send_signal("asked")
        try:
            async for chunk in self.backend.stream_reply([*self.turns, user_turn], tone, context):
                answer += chunk
                bubble.set_text(answer or "…")
            if not answer:
                raise ConnectionError("The model sent no text.")
        except ConnectionError as error:
            self.add_bubble(str(error), "Problem", "problem")
        finally:
            if answer:
                self.turns += [user_turn, {"role": "assistant", "content": answer}]
                self.replied_at = time.time()
                self.send_signal("replied")
            else:
                bubble.remove()

    def send_signal(self, signal: str) -> None:
        if self.client.connected:  # a queued signal would be stale on reconnection
            self.client.signal(signal)

    def action_stop(self) -> None:
        self.workers.cancel_group(self, "reply")

    def add_bubble(self, text: str, title: str, classes: str) -> TextBubble:
        chat, bubble = self.query_one(VerticalScroll), TextBubble(text, title, classes)
        chat.mount(bubble)
        chat.anchor()
        return bubble
