import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.dashboard.behavior_panel import render_actions
from hci.dashboard.lines import format_time, measure_width
from hci.dashboard.people_panel import MAX_CUE_ROWS, render_cues, render_people
from hci.dashboard.preview_panel import render_preview
from hci.dashboard.state import MAX_ACTIONS, MAX_TIME_BINS, DashboardState
from hci.hub.feeds.video import build_preview
from hci.protocol import Action, Forget, Hello
from recognizer.messages import Gesture
from recognizer.script import play_script
from recognizer.vocabulary import CUES, Vocabulary


def make_state(script, person_count=1, fps=8):
    state = DashboardState()
    for person in range(1, person_count + 1):
        for message in play_script(script, fps=fps, first_person=person):
            if message.type == "reading":
                state.add(message.model_copy(update={"primary": person == person_count}))
    return state


def to_plain_text(lines):
    return ["".join(text for text, _ in line) for line in lines]


def test_timeline_labels_each_emotion_run_at_its_position():
    *_, timeline, axis = to_plain_text(render_people(make_state("neutral 3, unsure 3, happy 2, sad 5"), 60, 10))
    assert timeline == "·" * 8 + "neutral".center(12) + "unsure".center(12, "░") + "happy".center(8) + "sad".center(20)
    assert axis.endswith("-5 s ╵" + "now".rjust(20))


def test_low_frame_rate_leaves_no_timeline_gaps():
    assert to_plain_text(render_people(make_state("sad 30", fps=2), 60, 10))[-2] == "sad".center(60)


def test_short_panel_renders_primary_card_and_one_line_per_other_person():
    lines = to_plain_text(render_people(make_state("happy 2", person_count=3), 76, 12))
    assert lines[0] == "Person 3 · primary"
    assert [line[:9] for line in lines[9:11]] == ["#1  happy", "#2  happy"]
    assert (
        sum(
            line.startswith("Person")
            for line in to_plain_text(render_people(make_state("happy 2", person_count=3), 76, 40))
        )
        == 3
    )


def test_consent_withdrawal_clears_timeline():
    state = make_state("angry 9")
    not_read_fields = {"t": 9.0, "scores": None, "emotion": None, "unsure": "not_read"}
    state.add(state.people[1].reading.model_copy(update=not_read_fields))
    lines = to_plain_text(render_people(state, 76, 10))
    assert "emotion is not read" in lines[0]
    assert "angry" not in lines[-2]


def test_history_is_bounded_and_forget_clears_action_log():
    state = make_state("happy 200")
    for _ in range(2 * MAX_ACTIONS):
        state.add(Action(t=200, behavior="b", name="a"))
    assert (len(state.people[1].timeline), len(state.actions)) == (MAX_TIME_BINS, MAX_ACTIONS)
    state.add(Forget(t=200))
    assert not state.actions


def test_preview_draws_boxes_and_event_inset_at_scaled_positions():
    state, events = DashboardState(), np.full((32, 32), 255, np.uint8)
    state.add(build_preview(0, np.zeros((480, 640), np.uint8), [(328, 112, 160, 192)], [(360, 176, 48, 32)], events))
    lines = render_preview(state, 40, 15)
    assert [row[20:31] for row in to_plain_text(lines)[3:10]] == [
        "┏━━━━━━━━━┓",
        "┃         ┃",
        "┃ ╭──╮    ┃",
        "┃ ╰──╯    ┃",
        "┃         ┃",
        "┃         ┃",
        "┗━━━━━━━━━┛",
    ]
    assert lines[-1][1] == (" " * 10, "on #ffd9a0")


side_lengths = st.integers(1, 200)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    side_lengths,
    side_lengths,
    side_lengths,
    side_lengths,
    st.tuples(*[st.integers(-50, 250)] * 2, side_lengths, side_lengths),
)
def test_preview_of_any_size_fits_panel(image_width, image_height, width, height, box):
    state = DashboardState()
    state.add(
        build_preview(0, np.zeros((image_height, image_width), np.uint8), [box], [box], np.zeros((9, 16), np.uint8))
    )
    lines = render_preview(state, width, height)
    assert len(lines) <= height
    assert max(map(measure_width, lines)) <= max(width, len("No picture"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(36, 300), st.integers(1, 90), st.integers(1, 5))
def test_people_panel_fits_width_and_overflows_only_below_min_height(width, height, person_count):
    state = set_cue_vocabulary(make_state("unsure 1, surprise 100% pulse=72 1", person_count), [*CUES, "pulse"])
    lines = render_people(state, width, height)
    assert max(map(measure_width, lines[1:])) <= width
    assert len(lines) <= max(height, 9 + person_count)


def test_format_time_includes_hours_from_60_minutes():
    assert [format_time(t) for t in (5.9, 754, 90061)] == ["0:05", "12:34", "25:01:01"]


def set_cue_vocabulary(state, cues):
    state.hello = Hello.model_construct(vocabulary=Vocabulary(dict.fromkeys(cues, ""), {}))
    return state


def test_charts_show_history_of_cues_and_not_of_emotions():
    state = set_cue_vocabulary(make_state("neutral upset=1 pulse=72 2, neutral upset=0 pulse=0 2"), [*CUES, "pulse"])
    lines = to_plain_text(render_people(state, 100, 20))
    charts = dict(re.findall(r"(\w+) +([▁-█]{16})$", "\n".join(lines), re.MULTILINE))
    assert list(charts) == [*CUES, "pulse"]
    assert (charts["upset"], charts["pulse"]) == ("█" * 8 + "▁" * 8, "▇" * 8 + "▁" * 8)  # upset has two lines


def test_empty_action_log_states_when_it_began():
    state = DashboardState()
    state.add(Hello.model_construct(t=75.0, run="a", behaviors=[], paused=False))
    assert "None since 1:15" in "".join(to_plain_text(render_actions(state, 30, 4)))


def test_cue_bar_shows_primary_person_values_and_dash_for_occluded_cue():
    state = set_cue_vocabulary(make_state("sad masked pulse=72 1"), [*CUES, "pulse"])
    state.add(state.people[1].reading.model_copy(update={"person": 0, "primary": False, "cues": {"smile": 1.0}}))
    output = " ".join(" ".join(to_plain_text(render_cues(state, 80, 2))).split())
    assert all(cell in output for cell in ("▸upset 90%", " smile –", " valence -70%", "▸pulse 72"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(30, 200), st.lists(st.text("ab_[/\x1b", min_size=1, max_size=32), max_size=60, unique=True))
def test_cues_that_overflow_bar_are_counted(width, names):
    lines = render_cues(set_cue_vocabulary(DashboardState(), names), width, 2)
    output = "".join(to_plain_text(lines))
    overflow_match = re.search(r"\+(\d+) more", output)
    assert output.count("–") + (int(overflow_match[1]) if overflow_match else 0) == len(names)
    assert output.isprintable() and len(lines) <= MAX_CUE_ROWS and all(measure_width(line) <= width for line in lines)


def test_gestures_expire_and_are_cleared_on_consent_withdrawal():
    state = make_state("happy 9")
    for t, name in (2, "yawn"), (7, "nod"), (8, "blink"), (8.5, "blink"):
        state.add(Gesture(t=t, person=1, name=name))
    assert to_plain_text(render_people(state, 60, 10))[0].split("primary")[1].strip() == "nod · blink ×2"
    state.add(state.people[1].reading.model_copy(update={"emotion": None, "unsure": "not_read"}))
    assert "nod" not in to_plain_text(render_people(state, 60, 10))[0]
