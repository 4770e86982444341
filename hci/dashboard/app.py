"""The dashboard's Textual app: layout, key bindings and hub connection."""

from functools import partial
from typing import ClassVar, override

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.theme import Theme
from textual.widgets import Static

import hci
from hci.dashboard import lines
from hci.dashboard.behavior_panel import render_actions, render_behaviors
from hci.dashboard.people_panel import compute_preferred_height, render_cues, render_people
from hci.dashboard.preview_panel import render_preview
from hci.dashboard.session_panel import render_sessions
from hci.dashboard.state import DashboardState
from hci.dashboard.widgets import Bar, Panel, get_key_hints, render_key_hints, render_metrics, render_title_bar
from hci.protocol import Close, Command, Disconnected, HubMessage
from recognizer.errors import InputError

HELP_TEXT = """\
[b $primary]p[/]       Pause or resume. While paused, the hub reads no frames.
[b $primary]c[/]       Calibrate: hold a resting face for two seconds.
[b $primary]tab[/]     Choose a panel; the arrow keys scroll it.
[b $primary]enter s[/] With `--source push`: open a session; back to the list.
[b $primary]?  esc[/]  Close this help.
[b $primary]q[/]       Quit.

[b]People[/]      The bars are smoothed scores, and ▸ marks the steady
            emotion. The ribbon is its past; ░ is unsure. Charts
            show the cues. Behaviours follow the primary person.
            The last five seconds' gestures are at the top right.
[b]Cues[/]        The band below holds the primary person's. ▸ marks
            50% and above, and – one that cannot be seen.
[b]Camera[/]      Shown with `hci serve --preview`. The thick box is a
            face, the thin one the eye that SEEN reads. The inset
            is that eye's events: light is brighter, blue darker.
[b]Behaviours[/]  The current state is in brackets.
[b]Figures[/]     The hub's, over the last second. CPU is of one core.

An expression is not a feeling: take every reading as a guess."""

REFRESH_INTERVAL_S = 0.25
MAX_PEOPLE_AT_FULL_RATE = 3
"""With more people than this, every second refresh is skipped to limit CPU usage."""
MESSAGE_TYPES = [
    "reading",
    "gesture",
    "person.left",
    "state.changed",
    "action",
    "status",
    "forget",
    "consent.withdrawn",
]
MAX_PREVIEW_WIDTH = 48
THEME = Theme(
    "hci",
    primary=lines.ACCENT,
    secondary=lines.BORDER,
    foreground=lines.FOREGROUND,
    background=lines.BACKGROUND,
    panel=lines.BAR_BACKGROUND,
)


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,question_mark,h,f1,q", "dismiss")]

    @override
    def compose(self) -> ComposeResult:
        with VerticalScroll() as container:
            container.border_title = "Help"
            yield Static(HELP_TEXT)


class Dashboard(App[InputError]):
    """Displays the hub at `url`, and reconnects while it is unreachable. `label` replaces the source's name.

    On a hub with `--source push`, an operator sees the session list, or the session named by `session`.
    If the connection is rejected permanently, as with a wrong token, `run` returns the error.
    """

    CSS_PATH = "app.tcss"
    TITLE = "hci dashboard"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        ("p,space", "toggle_pause"),
        ("c", "calibrate"),
        Binding("up", "move_selection(-1)", priority=True),
        Binding("down", "move_selection(1)", priority=True),
        Binding("pageup", "move_selection(-10)", priority=True),
        Binding("pagedown", "move_selection(10)", priority=True),
        ("enter", "open_session"),
        ("escape,s", "list_sessions"),
        ("question_mark,h,f1", "show_help"),
        ("q,ctrl+c", "quit"),
    ]

    def __init__(
        self, url: str | None = None, token: str | None = None, *, label: str | None = None, session: str | None = None
    ) -> None:
        super().__init__()
        self.register_theme(THEME)
        self.theme = THEME.name
        self._connect = partial(hci.connect, url, token, types=MESSAGE_TYPES, wait=True)
        self._session = session
        self._client = self._connect(session=session, forever=session is None)
        self._label = label
        self._skip_refresh = False
        self._panels: list[Panel] = []
        self.state = DashboardState()

    @override
    def compose(self) -> ComposeResult:
        state = self.state
        yield Bar(state, partial(render_title_bar, label=self._label), id="title-bar")
        with Horizontal(id="session-row") as self._session_row:
            yield Panel(state, render_sessions, id="sessions", title="Sessions")
        with Horizontal(id="upper-row") as self._upper_row:
            yield Panel(state, render_people, id="people", title="People")
            self._preview_panel = Panel(
                state, render_preview, id="preview", title="Camera", get_cache_key=lambda: state.preview
            )
            self._preview_panel.display = self._preview_panel.can_focus = False
            yield self._preview_panel
        self._cue_bar = Bar(state, render_cues, id="cues")
        yield self._cue_bar
        with Horizontal(id="lower-row") as self._lower_row:
            yield Panel(
                state, render_behaviors, id="behaviors", title="Behaviours", get_cache_key=self._get_behavior_cache_key
            )
            yield Panel(state, render_actions, id="actions", title="Actions", get_cache_key=self._get_action_cache_key)
        yield Bar(state, render_metrics, id="metrics", get_cache_key=lambda: state.status)
        yield Bar(
            state, lambda *_: render_key_hints(self._get_key_hints()), id="key-hints", get_cache_key=self._get_key_hints
        )

    def _get_key_hints(self) -> dict[str, str]:
        return get_key_hints(self.state, in_session=self._session is not None)

    def _get_behavior_cache_key(self) -> object:
        return self.state.status, [behavior.state for behavior in self.state.behaviors]

    def _get_action_cache_key(self) -> object:
        return [*self.state.actions], self.state.action_log_start_t, self.state.hello is None

    def on_mount(self) -> None:
        self._panels = list(self.query(Panel))
        self.set_interval(REFRESH_INTERVAL_S, self._refresh_panels)
        self._refresh_panels()

    def on_unmount(self) -> None:
        self._client.close()

    def _resize_panels(self) -> None:
        """Size the people panel to its preferred height, and the behavior panel to the remainder."""
        is_session_list = self._session_row.display = self.state.sessions is not None
        self._upper_row.display = self._cue_bar.display = self._lower_row.display = not is_session_list
        width, height = self.size
        height -= self._cue_bar.virtual_size.height
        people_height = compute_preferred_height(self.state, height - 5 - max(8, height // 4))
        self._lower_row.styles.height = max(5, min(height - 5 - people_height, height * 2 // 5))
        self._preview_panel.styles.width = 2 + min(MAX_PREVIEW_WIDTH, width * 3 // 8, people_height * 8 // 3)

    def _refresh_panels(self) -> None:
        self._drain_messages()
        self._skip_refresh = len(self.state.people) > MAX_PEOPLE_AT_FULL_RATE and not self._skip_refresh
        if self._skip_refresh:
            return
        self._resize_panels()
        for panel in self._panels:
            panel.update()

    def _drain_messages(self) -> None:
        """Process the messages queued since the last refresh. Polling avoids waking the UI for each message."""
        try:
            while message := self._client.receive(0):
                self._handle_hub_message(message)
        except TimeoutError, hci.FellBehind:
            return
        except hci.NoSuchSession:
            pass
        except InputError as error:
            if not self.state.hello:
                self.exit(error)
                return
        # Only the end of its session terminates a client.
        self.notify("That session is not there any more.", severity="warning")
        self._switch_session(None)

    def _handle_hub_message(self, message: HubMessage | Disconnected) -> None:
        self.state.add(message)
        if message.type == "hello":
            self._preview_panel.display = message.preview
            is_session_list = message.session is not None and message.role == "operator" and self._session is None
            self.state.sessions = [] if is_session_list else None
            self._client.subscribe([*MESSAGE_TYPES, *["preview"] * message.preview, *["sessions"] * is_session_list])
        elif message.type == "disconnected":
            if message.code == Close.ENDED:
                self.state.clear_live_data("ended")
            elif self._client.refusal and not self.state.hello:
                self.exit(self._client.refusal)
        elif message.type == "error":
            self.clear_notifications()
            self.notify(lines.truncate_text(message.message, 200), severity="warning", markup=False)

    def _try_send_command(self, command: Command) -> bool:
        """Send `command` if connected, and return whether it was sent. Queued, it would run on the next hub."""
        if is_connected := self._client.connected:
            self._client.control(command)
        else:
            self.notify(f"There is no hub to {command}.", severity="warning")
        return is_connected

    def _switch_session(self, session: str | None) -> None:
        """Display `session`, or the session list if it is None, and clear the previous session's data."""
        self._client.close()
        self._session = session
        self._client = self._connect(session=session, forever=session is None)
        self.state.clear_live_data("waiting")
        self.state.actions.clear()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("move_selection", "open_session"):
            return bool(self.state.sessions) and not isinstance(self.screen, HelpScreen)
        return action != "list_sessions" or self._session is not None

    def action_move_selection(self, offset: int) -> None:
        self.state.move_selection(offset)
        self._refresh_panels()

    def action_open_session(self) -> None:
        self._switch_session(self.state.selected_session)

    def action_list_sessions(self) -> None:
        self._switch_session(None)

    def action_toggle_pause(self) -> None:
        self._try_send_command("resume" if self.state.health == "paused" else "pause")

    def action_calibrate(self) -> None:
        if self._try_send_command("calibrate"):
            self.notify("Calibrating: hold a resting face for two seconds.", timeout=3)

    def action_show_help(self) -> None:
        self.push_screen(HelpScreen())
