"""Text-art icons and labels for each emotion and health state, so that none is conveyed by color alone."""

# ruff: noqa: RUF001  (the diagonals are box-drawing characters, not slashes)

from typing import NamedTuple

from hci.dashboard.lines import ACCENT, DIM, ERROR, SUCCESS, WARNING
from hci.dashboard.state import DashboardHealth
from recognizer.emotions import Emotion
from recognizer.messages import Unsure

EMOTION_COLORS: dict[Emotion | None, str] = {
    "angry": "#ff6b6b",
    "disgust": "#a3d15c",
    "fear": "#c297ff",
    "happy": "#ffd24d",
    "neutral": "#d9d4c7",
    "sad": "#4d8dff",
    "surprise": "#4fdccf",
    None: DIM,
}
UNSURE_DESCRIPTIONS: dict[Unsure | None, str] = {
    "ambiguous": "no clear expression",
    "turned_away": "turned away",
    "too_dark": "too dark",
    "too_small": "too far away",
    "covered": "face covered",
    "not_read": "emotion is not read",
    None: "no reading yet",
}

FACE_WIDTH = 11
_FACE_ROWS: dict[Emotion | None, tuple[str, str, str]] = {
    "angry": ("╲   ╱", "●   ●", "╭───╮"),
    "disgust": ("     ", ">   <", "~~~~~"),
    "fear": ("╱   ╲", "O   O", "┌┬┬┬┐"),
    "happy": ("     ", "^   ^", "╰───╯"),
    "neutral": ("     ", "●   ●", " ─── "),
    "sad": ("╱   ╲", "•   •", " ╭─╮ "),
    "surprise": ("‾   ‾", "O   O", " (_) "),
    None: ("     ", "?   ?", " ··· "),
}
FACE_ICONS = {
    emotion: ["╭─────────╮", *(f"│  {row}  │" for row in rows), "╰─────────╯"] for emotion, rows in _FACE_ROWS.items()
}


class StatusIcon(NamedTuple):
    """A health state's badge in the title bar, and its placeholder in the empty people panel."""

    badge: str
    color: str
    art: str
    heading: str
    hint: str


_EMPTY_FRAME = """
┏━         ━┓
    ╭┄┄┄╮
    ╰┄┄┄╯
  ╭┄┄┄┄┄┄┄╮
┗━         ━┛"""
_PAUSE = "\n███  ███" * 4
_PLUG = """
   ┌──┐       ┌──┐
   │  ├──     │○ │
━━━┥  │    ×  │  ┝━━━
   │  ├──     │○ │
   └──┘       └──┘"""
_CAMERA = """
┌─────────┐ ╱│
│   ╲ ╱   ├╱ │
│    ╳    │  │
│   ╱ ╲   ├╲ │
└─────────┘ ╲│"""
_STOP = "\n████████" * 4

STATUS_ICONS: dict[DashboardHealth, StatusIcon] = {
    "ok": StatusIcon("● LIVE", SUCCESS, _EMPTY_FRAME, "Nobody in view", "Whoever comes will show here."),
    "paused": StatusIcon("‖ PAUSED", WARNING, _PAUSE, "Paused", "Nothing is being read. Press p to resume."),
    "waiting": StatusIcon("… STARTING", ACCENT, _EMPTY_FRAME, "Opening the source", ""),
    "stalled": StatusIcon("! STALLED", WARNING, _CAMERA, "No pictures are coming", "The hub keeps trying."),
    "lost": StatusIcon("! NO SOURCE", ERROR, _CAMERA, "The source is gone", "The hub keeps trying."),
    "ended": StatusIcon("■ ENDED", DIM, _STOP, "The source has ended", "`hci serve --loop` plays it again and again."),
    "disconnected": StatusIcon(
        "× OFFLINE", ERROR, _PLUG, "Disconnected", "It will join by itself when a hub is there."
    ),
}
