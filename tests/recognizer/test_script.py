import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognizer.errors import InputError
from recognizer.script import play_script
from recognizer.vocabulary import CUE_THRESHOLD, CUES, MOUTH_CUES, Vocabulary
from tests.behaviors.samples import quick_settings, script_strategy


def summarize_events(script, **options):
    return [
        (round(message.t, 1), message.type, message.person, getattr(message, "emotion", None))
        for message in play_script(script, **options)
        if message.type not in ("tick", "reading")
    ]


def test_script_emits_presence_and_emotion_events():
    assert summarize_events(
        "neutral 5, unsure 0.5, angry 3, unsure 2, absent 12, happy 1", start=10, first_person=4
    ) == [
        (10, "person.entered", 4, None),
        (10, "emotion.changed", 4, "neutral"),
        (15.5, "emotion.changed", 4, "angry"),
        (19.5, "emotion.changed", 4, None),
        (20.5, "person.left", 4, None),
        (32.5, "person.entered", 5, None),
        (32.5, "emotion.changed", 5, "happy"),
        (33.5, "person.left", 5, None),
    ]


def test_readings_carry_source_and_step_details():
    readings = [m for m in play_script("sad 60% masked turned 2", fps=10) if m.type == "reading"]
    assert len(readings) == 20
    last = readings[-1]
    assert (last.source, last.masked, last.head.facing) == ("script:sad 60% masked turned 2", True, False)
    assert (last.scores["sad"], sum(last.scores.values())) == pytest.approx((0.6, 1), abs=0.001)


@pytest.mark.parametrize(
    "typed", ["Happiness 1.5s,ANGER 500ms,", " happy  1.5 sec\r\nangry .5\n", "happy: 1.5; angry=0.5"]
)
def test_formatting_variants_parse_identically(typed):
    assert summarize_events(typed) == summarize_events("happy 1.5, angry 0.5")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", "must last"),
        ("sad 25h", "24 hours"),
        ("sad", "a word and its seconds"),
        ("sad -1", "a word and its seconds"),
        ("sad 1,5", "a word and its seconds"),
        ("sad nan", "a word and its seconds"),
        ("hapy 3", "did you mean 'happy'"),
        ("sad 3 happy 2", "put a comma"),
        ("sad happy 2", "exactly one"),
        ("neutral frwn=0.8 3", "did you mean 'frown'"),
        ("neutral frustrated=1 3", "did you mean 'upset'"),
        ("neutral sad=0.8 3", "that is an emotion"),
        ("neutral masked=1 3", "on its own"),
        ("neutral frown=80 3", "as 0.7 or 70%"),
        ("neutral frown=high 3", "as 0.7 or 70%"),
        ("neutral frown=0.8", "and then the seconds"),
        ("frustrated 3", "'neutral upset=0.8 3'"),
        ("happy masked smile=1 3", "a mask hides smile"),
        ("absent frown=1 3", "nobody is there"),
        ("neutral nod 1", "a step of its own"),
        ("neutral jawOpen=80 1", "jawOpen runs from 0 to 1"),
        ("neutral jawOpen 1", "as in 'neutral jawOpen=0.8 3'"),
        ("masked jawOpen=1 1", "a mask hides jawOpen"),
        ("neutral yaw=20% 1", "yaw is in degrees"),
        ("absent yaw=20 1", "nobody is there"),
        ("neutral 1, nodd", "did you mean 'nod'"),
        ("neutral 1, absent 1, nod", "nobody is there"),
    ],
)
def test_invalid_script_is_rejected_before_playing(script, expected):
    with pytest.raises(InputError, match=expected):
        play_script(script)


@quick_settings
@given(script_strategy)
def test_time_is_monotonic_and_readings_fall_within_presence(script):
    t, present = 0, None
    for message in play_script(script):
        assert 0 <= message.t - t < 0.1001
        t = message.t
        if message.type != "tick":
            assert present == (None if message.type == "person.entered" else message.person)
            present = None if message.type == "person.left" else message.person
    assert present is None
    assert t == pytest.approx(sum(float(step.split()[-1]) for step in script.split(",")))


def get_first_cues(script):
    return next(message.cues for message in play_script(script) if message.type == "reading")


@pytest.mark.parametrize(
    ("step", "active_cues"),
    [
        ("neutral", "attention"),
        ("angry", "upset frown attention arousal"),
        ("sad turned", "upset"),
        ("happy", "smile attention valence arousal"),
        ("surprise", "brow_raise mouth_open attention arousal"),
        ("neutral frown=0.8", "frown attention"),
        ("angry upset=0.1 arousal=20%", "frown attention"),
    ],
)
def test_emotion_implies_cues_unless_overridden(step, active_cues):
    assert list(get_first_cues(f"{step} 1")) == list(CUES)
    assert [
        name for name, level in get_first_cues(f"{step} 1").items() if level >= CUE_THRESHOLD
    ] == active_cues.split()


def test_hidden_cues_are_omitted():
    assert get_first_cues("happy masked 1").keys() == CUES.keys() - MOUTH_CUES
    assert get_first_cues("unsure turned 1") == {"attention": 0.1}


@pytest.mark.parametrize(
    "typed", ["Neutral  Frown = 80% 3s", "neutral frown:.8: 3", "frown=0.8 3", "frown=0.8 neutral=3"]
)
def test_cue_formatting_variants_parse_identically(typed):
    assert get_first_cues(typed) == get_first_cues("neutral frown=0.8 3")


def test_gesture_is_attributed_to_current_or_next_person():
    played = play_script("nod, sad 1, shake, gesture wink, absent 1, blink, happy 1, yawn", fps=1)
    assert [
        (m.t, getattr(m, "name", m.type), m.person) for m in played if m.type not in ("tick", "emotion.changed")
    ] == [
        *[(0, "person.entered", 1), (0, "reading", 1), (0, "nod", 1)],
        *[(1, "shake", 1), (1, "wink", 1), (1, "person.left", 1)],
        *[(2, "person.entered", 2), (2, "reading", 2), (2, "blink", 2), (3, "yawn", 2), (3, "person.left", 2)],
    ]


def test_name_in_vocabulary_is_not_treated_as_typo():
    custom = Vocabulary({**CUES, "frowns": ""}, {"wink": ""})
    played = list(play_script("neutral frowns=2 0.1, wink", vocabulary=custom))
    assert (played[2].cues["frowns"], played[-2].name) == (2, "wink")


@quick_settings
@given(
    st.lists(st.sampled_from([*"=:-%., 1", "0.5", " 3", "sad", "frown", "custom", "nod", "gesture", "absent", "\x1b"]))
)
def test_arbitrary_text_plays_or_raises_printable_error(pieces):
    try:
        first = next(play_script("neutral 1, " + "".join(pieces)))
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert first.type == "tick"


def test_turned_away_reading_has_no_scores_and_ambiguous_has():
    readings = (message for message in play_script("happy 1, unsure turned 1, unsure 1") if message.type == "reading")
    assert {reading.unsure: bool(reading.scores) for reading in readings} == {
        None: True,
        "turned_away": False,
        "ambiguous": True,
    }
