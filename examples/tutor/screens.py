"""The pause, and the summary at the end."""

from collections import Counter
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from examples.tutor.session import StudySession


class PauseScreen(ModalScreen[None]):
    """A pause that a key can always dismiss, since the camera may be wrong."""

    BINDINGS: ClassVar[list[BindingType]] = [("enter,escape", "dismiss")]

    def __init__(self, heading: str, text: str, *, is_away: bool) -> None:
        super().__init__()
        self.heading, self.text, self.is_away = heading, text, is_away

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self.heading, classes="heading")
            yield Static(self.text, markup=False)
            yield Static("Press Enter to go on.", classes="note")


class SummaryScreen(ModalScreen[None]):
    """For the learner alone: nothing is saved or sent, and the marks come from answers only."""

    BINDINGS: ClassVar[list[BindingType]] = [("q,escape", "app.quit")]
    AUTO_FOCUS = "VerticalScroll"

    def __init__(self, session: StudySession) -> None:
        super().__init__()
        self.session = session

    def compose(self) -> ComposeResult:
        attempts = self.session.completed_attempts
        solved_count, first_try_count = (
            sum(attempt.is_solved for attempt in attempts),
            sum(attempt.is_solved and not attempt.wrong_count for attempt in attempts),
        )
        with VerticalScroll():
            yield Static(
                f"You solved {solved_count} of {len(attempts)}, {first_try_count} at the first try", classes="heading"
            )
            for attempt in attempts:
                mark = "✗" if not attempt.is_solved else "↻" if attempt.wrong_count else "✓"
                yield Static(f"{mark} {attempt.question.ask}  {attempt.question.answer[0]}", markup=False)
            yield Static("✓ first try   ↻ got there   ✗ worth another look", classes="note")
            for (adaptation, reason), count in Counter(self.session.adaptations).items():
                yield Static(f"{count} × {adaptation.lower()}, because {reason}", markup=False)
            yield Static("Only you see this. Nothing is saved or sent. Press q to leave.", classes="note")
