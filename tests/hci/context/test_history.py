import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.context.history import MAX_SEGMENTS, History
from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.messages import Gesture, Message, PersonLeft, Reading, Tick
from recognizer.script import play_script

EPOCH = 1_800_000_000


class HistoryHarness:
    """A `History` fed at 10 frames per second, with a simulated clock."""

    def __init__(self):
        self.frame = 0
        self.history = History(clock=lambda: EPOCH + self.t)
        self.context = self.history.context

    @property
    def t(self):
        return self.frame / 10

    def add_readings(self, emotion, seconds, **fields):
        for _ in range(round(seconds * 10)):
            self.frame += 1
            scores = {name: 0.7 if name == emotion else 0.05 for name in EMOTIONS}
            defaults = {"person": 1, "primary": True, "unsure": None if emotion else "turned_away", "source": "0"}
            self.history.add(Reading(t=self.t, box=(0, 0, 9, 9), scores=scores, emotion=emotion, **defaults | fields))
        return self


def test_emotion_after_reply_gives_note_and_fields():
    context = HistoryHarness().add_readings("happy", 20).add_readings("angry", 4).context(since=20.1)
    assert context.note == (
        "The user appears frustrated since your last answer (a guess from their facial expression, which may be wrong)."
    )
    assert (context.emotion, context.current, context.confidence) == ("angry", "angry", 0.7)
    assert (context.seconds, context.shares, context.t) == (3.9, {"angry": 1.0}, 24)


@pytest.mark.parametrize("since", [20.1, EPOCH + 20.1, -3.9])
def test_since_accepts_source_time_unix_time_and_negative_offset(since):
    assert HistoryHarness().add_readings("happy", 20).add_readings("angry", 4).context(since).shares == {"angry": 1.0}


def test_missing_since_uses_default_window():
    context = HistoryHarness().add_readings("angry", 30).add_readings("happy", 6).context()
    assert context.note.startswith("The user appears pleased at the moment")
    assert context.seconds == 5


def test_earlier_reaction_is_reported_after_return_to_neutral():
    context = HistoryHarness().add_readings("angry", 3).add_readings("neutral", 15).context(0)
    assert "appeared frustrated for a while since your last answer, and now appears neutral" in context.note


@pytest.mark.parametrize(
    ("segments", "emotion"),
    [
        ([("neutral", 5), ("angry", 0.5), ("neutral", 5)], "neutral"),
        ([("angry", 3), ("neutral", 200)], "neutral"),
        ([("neutral", 200), ("angry", 3)], "angry"),
        ([("happy", 3), ("sad", 5), ("neutral", 9)], "sad"),
        ([(None, 20), ("angry", 0.5)], None),
        ([("sad", 1), ("happy", 1), ("angry", 1)], None),
    ],
)
def test_dominant_emotion_depends_on_duration(segments, emotion):
    harness = HistoryHarness()
    for segment in segments:
        harness.add_readings(*segment)
    assert harness.context(0).emotion == emotion


def get_context_after_script(script, since=0):
    """Return the context at the end of a script, before its person leaves."""
    history = History(clock=lambda: EPOCH)
    for message in list(play_script(script))[:-1]:
        history.add(message)
    return history.context(since)


def test_neutral_face_gives_ok_status_and_no_note():
    context = get_context_after_script("neutral 5, blink, neutral talking=1 brow_raise=1 5, yawn, neutral 1")
    assert (context.status, context.emotion, context.signs, context.note) == ("ok", "neutral", [], None)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("neutral frown=0.8 upset=0.8 3, neutral 9", "frowned at your answer"),
        ("neutral frown=0.8 0.5, neutral 9", None),
        ("neutral upset=0.8 3", "looked upset"),
        ("neutral smile=0.8 3", "smiled"),
        ("neutral 2, nod, neutral 9", "nodded"),
        ("neutral frown=0.8 3, shake, neutral 2", "frowned at your answer, and shook their head"),
        ("unsure turned 6, neutral 2", "was looking away"),
        ("neutral 6, neutral attention=0.1 4", None),
        ("angry 3", "appears frustrated since your last answer, and frowned at your answer"),
        (
            "angry 3, neutral 3",
            "appeared frustrated for a while since your last answer, frowned at your answer, and now appears neutral",
        ),
        ("sad 3", "appears unhappy since your last answer"),
        ("happy 3, nod, happy 1", "appears pleased since your last answer, and nodded"),
        ("neutral 1, nod, neutral 1, absent 1, neutral 1", None),
    ],
)
def test_note_names_salient_cues_and_gestures(script, expected):
    assert get_context_after_script(script).note == (
        expected and f"The user {expected} (scripted test input, not a camera)."
    )


def test_turned_face_reports_only_away():
    context = get_context_after_script("angry 3, unsure turned 6")
    assert (context.status, context.emotion, context.signs) == ("unsure", None, ["away"])
    assert context.note.startswith("The user was looking away (")


def test_signs_before_since_are_omitted():
    assert get_context_after_script("neutral frown=0.8 3, nod, neutral 3", since=3.5).note is None
    assert get_context_after_script("neutral frown=0.8 3", since=None).note.startswith("The user frowned (")


def test_gestures_of_bystander_or_before_withdrawal_are_omitted():
    harness = HistoryHarness().add_readings("neutral", 1)
    harness.history.add(Gesture(t=harness.t, person=2, name="nod"))
    assert harness.context(0).signs == []
    harness.history.add(Gesture(t=harness.t, person=1, name="nod"))
    assert harness.context(0).signs == ["nod"]
    assert harness.add_readings(None, 0.1, unsure="not_read").add_readings("neutral", 1).context(0).signs == []


def test_empty_window_uses_latest_reading():
    harness = HistoryHarness().add_readings("angry", 9).add_readings("happy", 0.3)
    assert harness.context(harness.t).emotion == "happy"


def has_only_status(context, status):
    return context.model_dump(exclude_defaults=True, exclude={"t", "erasures", "history_id"}) == {"status": status}


def test_unsure_reading_gives_only_status():
    assert has_only_status(HistoryHarness().add_readings("angry", 9).add_readings(None, 0.1).context(0), "unsure")


def test_missing_messages_or_readings_give_stale_status():
    assert has_only_status(History().context(), "stale")
    harness = HistoryHarness().add_readings("angry", 9)
    harness.frame += 30
    assert has_only_status(harness.context(0), "stale")
    harness.history.add(Tick(t=harness.t))
    assert has_only_status(harness.context(0), "stale")
    assert harness.add_readings("happy", 1).context(0).seconds == 9.8  # the gap is not counted


def test_only_primary_person_leaving_clears_history():
    harness = HistoryHarness().add_readings("angry", 9).add_readings("happy", 1, person=2, primary=False)
    harness.history.add(PersonLeft(t=harness.t, person=2))
    assert harness.context(0).shares == {"angry": 1.0}
    harness.history.add(PersonLeft(t=harness.t, person=1))
    assert has_only_status(harness.context(0), "absent")


def test_new_primary_person_clears_history():
    assert HistoryHarness().add_readings("angry", 9).add_readings("happy", 1, person=2).context(0).shares == {
        "happy": 1.0
    }


def test_withdrawal_clears_history():
    harness = HistoryHarness().add_readings("angry", 9).add_readings(None, 0.1, unsure="not_read")
    assert has_only_status(harness.context(0), "not_read")
    assert harness.add_readings("happy", 3).context(0).shares.keys() == {"happy"}


@pytest.mark.parametrize("message_type", ["consent.withdrawn", "forget", None])
def test_erasure_is_counted_once(message_type):
    harness = HistoryHarness()
    for expected_count in (1, 2):
        harness.add_readings("angry", 3)
        if message_type:
            harness.history.add(Message(type=message_type, t=harness.t))
        assert harness.add_readings(None, 1, unsure="not_read").context().erasures == expected_count


def test_leaving_is_not_counted_as_erasure_and_reconnecting_changes_history_id():
    harness = HistoryHarness().add_readings("angry", 3)
    history_id = harness.context().history_id
    harness.history.add(PersonLeft(t=harness.t, person=1))
    context = harness.add_readings(None, 1, person=2, unsure="not_read").context()
    assert (context.erasures, context.history_id) == (0, history_id)
    harness.history.add(Message(type="disconnected", t=0))
    assert len({history_id, harness.context().history_id, History().context().history_id}) == 3


def test_hello_clears_history():
    harness = HistoryHarness().add_readings("angry", 90)
    harness.frame = 0
    harness.history.add(Message(type="hello", t=0))
    assert harness.add_readings("happy", 1).context().shares == {"happy": 1.0}


def test_scripted_source_is_flagged():
    context = HistoryHarness().add_readings("sad", 3, source="script:sad 3").context()
    assert context.scripted
    assert "scripted" in context.note


@pytest.mark.parametrize("since", [float("nan"), float("inf")])
def test_nonfinite_since_raises(since):
    with pytest.raises(InputError, match="Unix time"):
        History().context(since)


def test_timeline_is_bounded_by_age_and_count():
    harness = HistoryHarness().add_readings("angry", 100).add_readings("happy", 601)
    assert (harness.context(0).shares, len(harness.history._timeline)) == ({"happy": 1.0}, 1)
    for _ in range(MAX_SEGMENTS):
        harness.add_readings("sad", 0.1).add_readings("happy", 0.1)
    assert len(harness.history._timeline) == MAX_SEGMENTS


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([*EMOTIONS, None]), st.floats(0.1, 4)), min_size=1, max_size=8),
    st.none() | st.floats(-40, 40),
)
def test_context_names_only_observed_emotions(segments, since):
    harness = HistoryHarness()
    for segment in segments:
        harness.add_readings(*segment)
    context = harness.context(since)
    assert (context.note is not None) == (context.emotion not in (None, "neutral"))
    if context.status == "ok":
        assert context.emotion in {emotion for emotion, _ in segments}
        assert context.current == segments[-1][0] is not None
        assert sum(context.shares.values()) <= 1.04
