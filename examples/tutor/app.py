"""The tutor's screen. The hub runs behavior.yaml for it, and `handle_action` applies the actions."""

import time
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Footer, Input, Static

import hci
from examples.tutor.lesson import Lesson
from examples.tutor.screens import PauseScreen, SummaryScreen
from examples.tutor.session import StudySession
from hci.protocol import Action, Hello

BEHAVIOR = Path(__file__).with_name("behavior.yaml")
TYPING_SIGNAL_INTERVAL_S = 1.0
"""Minimum interval between `typed` signals."""
AT_KEYBOARD_NOTICE = "● You are looking at the keyboard or your notes, so I offer nothing for now."


def describe_camera(hello: Hello) -> str:
    if hello.scripted:
        return "● Scripted: a script stands in for the camera."
    if hello.mode != "emotion":
        return "● The camera only pauses the lesson when you leave."
    return "● The camera guides the help that you get, and never your marks."


class Tutor(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("f1", "help", "Help me"),
        Binding("escape", "decline", show=False),
        Binding("ctrl+e", "finish", "End the lesson", priority=True),
        ("ctrl+q", "quit", "Quit"),
    ]

    def __init__(self, lesson: Lesson, hub: str | None = None) -> None:
        super().__init__()
        self.lesson, self.session = lesson, StudySession(lesson)
        self.client = hci.connect(hub, behavior=BEHAVIOR, types=["action", "state.changed"], forever=True)
        self.is_at_ease = False
        self.offer_reason: str | None = None
        """The reason for the open offer of help, or None if there is no offer."""
        self.last_typing_signal_at = 0.0

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        with Horizontal():
            with VerticalScroll(id="desk", can_focus=False):
                for name in "notes", "question", "hint", "step", "offer":
                    yield Static(id=name)
                yield Input(placeholder="Type your answer and press Enter", max_length=200)
                yield Static(id="feedback")
            yield VerticalScroll(Static(id="why"), id="reasons", can_focus=False)
        yield Static(id="camera")
        yield Footer()

    def on_mount(self) -> None:
        self.panels = {str(panel.id): panel for panel in self.query(Static)}
        self.query_one("#reasons").border_title = "Why I adapted"
        self.update_panel("notes", self.lesson.notes or "")
        self.render_session()
        self.consume_hub_messages()

    @work(group="hub")
    async def consume_hub_messages(self) -> None:
        async with self.client:
            async for message in self.client:
                if message.type == "action" and message.app:
                    self.handle_action(message)
                elif message.type == "state.changed" and message.app:
                    self.is_at_ease = message.state == "at_ease"
                    if hello := self.client.hello:
                        self.update_panel(
                            "camera", AT_KEYBOARD_NOTICE if message.state == "at_keyboard" else describe_camera(hello)
                        )
                elif message.type == "hello":
                    self.update_panel("camera", describe_camera(message))
                elif message.type == "disconnected":
                    self.handle_disconnect(message.reason)

    def handle_disconnect(self, reason: str) -> None:
        self.is_at_ease, self.offer_reason = False, None
        self.update_panel("camera", f"○ Going by your answers alone: {reason}")
        self.render_session()

    def handle_action(self, action: Action) -> None:
        offer, self.offer_reason = self.offer_reason, None  # any action closes the offer
        if isinstance(self.screen, PauseScreen):
            if action.name == "resume" and self.screen.is_away:
                self.pop_screen()
        elif action.name == "offer":
            self.offer_reason = action.data["why"] if self.session.next_help else None
        elif action.name == "accept" and offer:
            self.session.give_help(f"{offer}, and then nodded")
        elif action.name == "pause":
            self.push_screen(
                PauseScreen("Paused", "You seem to have left. I will go on when you are back.", is_away=True)
            )
        elif action.name == "rest":
            self.session.adaptations.append(("Suggested a break", action.data["why"]))
            self.push_screen(PauseScreen("Time for a break?", f"I ask because {action.data['why']}.", is_away=False))
        self.render_session()

    def send_signal(self, signal: str) -> None:
        if self.client.connected:  # a queued signal would be stale on reconnection
            self.client.signal(signal)

    def end_offer(self, signal: str) -> None:
        self.offer_reason = None
        self.send_signal(signal)
        self.render_session()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value and time.monotonic() - self.last_typing_signal_at >= TYPING_SIGNAL_INTERVAL_S:
            self.last_typing_signal_at = time.monotonic()
            self.send_signal("typed")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.session.is_finished or not event.value.strip():
            return
        attempt = self.session.attempt
        feedback = self.session.submit_answer(event.value.strip(), is_at_ease=self.is_at_ease)
        event.input.clear()
        self.update_panel("feedback", feedback).set_class(feedback.startswith("✓"), "right")
        self.end_offer("helped" if self.session.attempt is attempt else "new_question")
        if self.session.is_finished:
            self.action_finish()

    def action_help(self) -> None:
        if not self.session.give_help("you asked"):
            self.update_panel("feedback", "That is all the help I have. Make a guess.").remove_class("right")
        self.end_offer("helped")

    def action_decline(self) -> None:
        self.end_offer("no_thanks")

    def action_finish(self) -> None:
        if not isinstance(self.screen, SummaryScreen):
            self.workers.cancel_group(self, "hub")
            self.push_screen(SummaryScreen(self.session))

    def render_session(self) -> None:
        session, attempt = self.session, self.session.attempt
        completed_count = len(session.completed_attempts)
        dots = "●" * completed_count + "○" * (session.length - completed_count) if session.length <= 20 else ""
        self.update_panel("title", f"{self.lesson.title}  {dots}")
        title = f"Question {completed_count + 1} of {session.length} · level {attempt.question.level}"
        self.update_panel("question", attempt.question.ask, title).set_class(bool(session.step), "waiting")
        self.update_panel("hint", (attempt.has_hint and attempt.question.hint) or "", "Hint")
        self.update_panel("step", session.step.ask if session.step else "", "First, an easier step")
        ask = f"{self.offer_reason.capitalize()}.\nNod or F1 for yes. Shake or Esc for no." if self.offer_reason else ""
        self.update_panel("offer", ask, f"Would you like {session.next_help}?")
        entries = [
            Content.from_markup("[b $accent]$adaptation[/]\nbecause $reason", adaptation=adaptation, reason=reason)
            for adaptation, reason in reversed(session.adaptations)
        ]
        self.panels["why"].update(Content("\n\n").join(entries) or "[dim]Whenever I adapt, I will say why here.")
        self.query_one("#desk").scroll_end(animate=False)

    def update_panel(self, name: str, text: str, title: str = "") -> Static:
        """Set a panel's `text`, without parsing markup. An empty panel is hidden."""
        panel = self.panels[name]
        panel.update(Content(text))
        panel.display, panel.border_title = bool(text), title
        return panel
