import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from behaviors.testing import play
from examples.tutor import app as tutor
from examples.tutor.__main__ import DEFAULT_LESSON
from examples.tutor.lesson import MAX_CHARACTERS, load_lesson
from examples.tutor.session import StudySession
from hci import auth, demo
from tests.hubs import HubProcess, connect_to_hub, create_local_hub
from tests.screens import run_app

LESSON = load_lesson(DEFAULT_LESSON)
MANUAL = Path(__file__).parents[2] / "docs/apps.md"


@pytest.fixture
def run_tutor(monkeypatch):
    def run_tutor(hub, lesson=LESSON):
        monkeypatch.setenv("HCI_TOKEN", auth.derive_app_token(hub.token))
        return run_app(tutor.Tutor(lesson, hub.url))

    return run_tutor


@pytest.fixture
def fast_behavior(monkeypatch, tmp_path):
    """The tutor's own behaviour, with its short waits a tenth as long."""
    text = re.sub(
        r"(?:(?<=for: )\d+|(?<=after: )3)(?=})", lambda match: f"{int(match[0]) / 10}", tutor.BEHAVIOR.read_text()
    )
    (tmp_path / "b.yaml").write_text(text)
    monkeypatch.setattr(tutor, "BEHAVIOR", tmp_path / "b.yaml")


def write_lesson(tmp_path, text):
    (tmp_path / "lesson.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "lesson.yaml"


@pytest.mark.parametrize(
    ("script", "actions"),
    [
        ("neutral 5, angry 1, neutral 5, sad 2, neutral 5", []),
        ("neutral 1, unsure 60", []),
        ("neutral 1, sad 4", ["offer"]),
        ("neutral 1, neutral frown=0.8 4, nod", ["offer", "accept"]),
        ("neutral 1, sad 4, nod, sad 7, nod", ["offer", "accept"] * 2),
        ("neutral 1, sad 2, signal helped, sad 5", []),
        ("neutral 1, nod, shake, neutral 1", []),
        ("neutral 1, sad 4, shake, nod, sad 25", ["offer", "withdraw"]),
        ("neutral 1, sad 4, signal no_thanks, sad 9, signal new_question, sad 4", ["offer", "withdraw", "offer"]),
        ("neutral 1, sad 4, neutral 30, nod", ["offer", "withdraw"]),
        ("neutral 1, sad 2, signal new_question, sad 2", []),
        ("neutral 1, absent 1, neutral 1", []),
        ("neutral 1, absent 3, neutral 1", ["pause", "resume"]),
        ("neutral 1, neutral frown=0.8 attention=0.1 60", []),
        ("neutral 1, unsure turned 30, absent 8, neutral 1", []),
        ("neutral 1, neutral turned 2, absent 11", ["pause"]),
        ("neutral 1, " + "signal typed, absent 8, " * 3 + "neutral 1", []),
        ("neutral 1, signal typed, absent 11, signal typed, absent 5", ["pause", "resume"]),
        ("neutral 1, yawn, neutral 6min, yawn, neutral 1", []),
        ("neutral 1, yawn, neutral 1min, yawn, neutral 9, yawn, neutral 9, yawn", ["rest"]),
        ("neutral 1, " + "sad 2.5, neutral 0.5, " * 20 + "neutral 1", ["rest"]),
    ],
)
def test_behavior_acts_only_on_sustained_conditions(script, actions):
    assert play(tutor.BEHAVIOR, script).actions == actions


def submit_correct_answer(session, *, is_at_ease=False):
    session.submit_answer(session.attempt.question.answer[0], is_at_ease=is_at_ease)
    return session.attempt.question.level


def test_correct_answers_raise_level_sooner_with_smile():
    calm, smiling = StudySession(LESSON), StudySession(LESSON)
    assert [submit_correct_answer(calm) for _ in range(4)] == [1, 2, 2, 3]
    assert [submit_correct_answer(smiling, is_at_ease=True) for _ in range(2)] == [2, 3]
    assert calm.adaptations[0] == ("Moved to harder questions", "you got 2 in a row")


def test_wrong_answers_give_hint_step_answer_and_lower_level():
    session = StudySession(LESSON)
    submit_correct_answer(session, is_at_ease=True)
    feedback = [session.submit_answer("9", is_at_ease=True) for _ in range(4)]
    assert feedback[2:] == ["→ That step gives 2. Now the whole question.", "→ The answer was 3/4. On to the next."]
    assert [what for what, _ in session.adaptations[1:]] == [
        "Gave a hint",
        "Added an easier step",
        "Moved to easier questions",
    ]
    assert (session.attempt.question.level, session.completed_attempts[-1].is_solved) == (1, False)


def test_help_does_not_affect_marks():
    session = StudySession(LESSON)
    assert [session.give_help("frown") for _ in range(3)] == [True, True, False]
    submit_correct_answer(session)
    assert (session.completed_attempts[0].is_solved, session.completed_attempts[0].wrong_count) == (True, 0)


@pytest.mark.parametrize(
    ("ask", "correct", "incorrect"),
    [
        ("1/5 + 2/5", ["3/5", "0.6", ".6", "0.60", "6 / 10"], ["0.61", "6", "-0.6", "3/0", "3/10", "6e-1", "0.6.0"]),
        ("3/4 + 5/6", ["19/12", "1 7/12", "38/24", "1 14/24"], ["17/12", "1.58", "1.5833333333333333"]),
        ("Write 6/8", ["3/4"], ["6/8", "9/12", "0.75"]),
        ("Write 2/3", ["8/12"], ["2/3", "4/6"]),
    ],
)
def test_equal_number_is_correct_unless_form_is_asked_for(ask, correct, incorrect):
    question = next(question for question in LESSON.questions if ask in question.ask)
    assert [text for text in correct + incorrect if question.is_correct(text)] == correct


def test_number_copied_from_question_is_incorrect(tmp_path):
    text = "title: t\nquestions:\n- {ask: Write −1.5 as a fraction., answer: -3/2}"
    question = load_lesson(write_lesson(tmp_path, text)).questions[0]
    assert [question.is_correct(text) for text in ("-1.5", "-1 1/2")] == [False, True]


def test_thousands_separator_and_hash_are_kept_and_reported(tmp_path):
    text, warnings = "title: t\nquestions:\n- ask: Go to desk #2\n  answer: [1,000, 1000]", []
    question = load_lesson(write_lesson(tmp_path, text), warnings.append).questions[0]
    assert question.ask == "Go to desk #2"
    assert [text for text in ("1", "000", "0", "1,000", "1000") if question.is_correct(text)] == ["1,000", "1000"]
    assert sorted(re.search(r"line (\d)", warning)[1] for warning in warnings) == ["3", "4"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_lesson_in_windows_encoding_is_decoded(tmp_path, encoding):
    text = "title: Le français\nquestions:\n- {ask: Summer in French, answer: été}"
    assert load_lesson(write_lesson(tmp_path, text.encode(encoding))).questions[0].is_correct("Été")


def test_answers_are_loaded_as_text(tmp_path):
    text = "\ufefftitle: 1984\r\nquestions:\r\n- {ask: no, answer: [0.50, No, 1 1/2, l’eau, 007]}\r\n"
    question = load_lesson(write_lesson(tmp_path, text)).questions[0]
    assert all(map(question.is_correct, ["0.50", " NO ", "1  1 / 2", "L'eau", "007"]))
    assert not any(map(question.is_correct, ["11/2", "7", "false", ""]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "title: Field required"),
        ("title: t\nquestions: []", "questions: List should have at least 1"),
        ("title: t\nquestions:\n- ask: a", "questions 1 answer: Field required"),
        ("title: t\nquestions:\n- ask: a\n  answer:", "questions 1 answer 1: this is empty"),
        ("title: t\nquestions:\n- {ask: a, answer: b, hnit: c}", "questions 1 hnit: Extra"),
        ("title: t\nquestions:\n- ask: Solve: x", "line 3"),
        ("version: 2\ntitle: t", "version"),
        pytest.param("#" * (MAX_CHARACTERS + 1), "limit", id="large"),
        pytest.param(
            f"title: t\nquestions:\n- &q {{ask: &a {'x' * 999}, answer: [{'*a,' * 99}]}}\n" + "- *q\n" * 99,
            "limit of 200,000 characters, with any aliases",
            id="aliases",
        ),
    ],
)
def test_invalid_lesson_raises_one_line_error(tmp_path, text, cause):
    with pytest.raises(ValueError, match=rf"\A.*lesson.yaml[:,] .*{cause}.*\Z"):
        load_lesson(write_lesson(tmp_path, text))


def test_missing_lesson_file_is_named_in_error():
    done = subprocess.run([sys.executable, "-m", "examples.tutor", "nowhere.yaml"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "nowhere.yaml" in done.stderr


async def test_offer_is_accepted_and_declined_by_key(run_tutor, fast_behavior):
    with create_local_hub("script:sad 600") as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("Would you like a hint?", "You seemed stuck", without=["same size, so count"])
            await user.press("f1")
            await user.wait_for_text(
                "same size, so count", "Would you like an easier step?", "Type your answer", "▁▁▁▁"
            )
            await user.press("escape")
            await user.wait_for_text("same size, so count", without=["Would you like", "First, an easier step"])


async def test_low_attention_suppresses_offer(run_tutor, fast_behavior):
    with create_local_hub("script:sad attention=0.1 600") as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("looking at the keyboard", without=["Would you like", "Paused"])


async def test_nods_accept_hint_then_step(run_tutor, fast_behavior):
    with create_local_hub("script:" + "neutral frown=0.8 0.6, nod, " * 99 + "neutral 1") as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("Scripted", "1/5 + 2/5", "same size, so count", "First, an easier step", "nodded")
            await user.submit_text("three")
            await user.wait_for_text("Now the whole question", without=["First, an easier step"])
            await user.submit_text("3 / 5")
            await user.wait_for_text("✓ Right", "Question 2 of 8")


async def test_absence_pauses_lesson(run_tutor, fast_behavior):
    with create_local_hub() as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("Scripted")
            with connect_to_hub(hub) as operator:
                operator.control("pause")
                await user.wait_for_text("You seem to have left")
                operator.control("resume")
                await user.wait_for_text("1/5 + 2/5", without=["You seem to have left"])


async def test_break_is_dismissed_by_key(run_tutor, fast_behavior):
    tutor.BEHAVIOR.write_text(tutor.BEHAVIOR.read_text().replace("for: 25min", "for: 0.2"))
    with create_local_hub() as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("Time for a break?", "25 minutes")
            await user.press("enter")
            await user.wait_for_text("Suggested a break", without=["Time for a break?"])


async def test_lesson_continues_without_hub_and_reconnects(run_tutor, fast_behavior):
    with HubProcess() as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("Scripted")
            hub.stop(kill=True)
            await user.wait_for_text("Going by your answers alone")
            await user.submit_text("3/5")
            await user.wait_for_text("Question 2 of 8")
            await asyncio.to_thread(hub.start, "script:angry 600")
            await user.wait_for_text("Scripted", "Question 2 of 8", "Would you like a hint?")


async def test_smile_in_demo_clip_raises_level(run_tutor):
    with create_local_hub(str(demo.CLIP), loop=True) as hub:
        async with run_tutor(hub) as user:
            await user.wait_for_text("never your marks")
            while not user.app.is_at_ease:
                await asyncio.sleep(0.02)
            await user.submit_text("3/5")
            await user.wait_for_text("level 2", "pleased")


async def test_markup_in_lesson_is_shown_literally(run_tutor, tmp_path):
    text = 'title: "[/b]"\nquestions:\n- {ask: "[red]a[/]\\e[2J?", answer: "[x]", hint: "[@click=app.quit]h"}'
    with create_local_hub() as hub:
        async with run_tutor(hub, load_lesson(write_lesson(tmp_path, text))) as user:
            await user.submit_text("[/i]")
            await user.wait_for_text("[/b]", "[red]a[/][2J?", "[@click=app.quit]h", "Not [/i]")
            await user.submit_text("[x]")
            await user.wait_for_text(
                "You solved 1 of 1, 0 at the first try", "↻ [red]a[/][2J?  [x]", "Nothing is saved"
            )


async def test_documented_lesson_and_script_work(run_tutor, fast_behavior, tmp_path):
    manual = MANUAL.read_text(encoding="utf-8")
    script = re.search(r'"script:(.*?)"', manual)[1]
    actions = play(Path(tutor.__file__).with_name("behavior.yaml"), script).actions
    assert actions == ["offer", "accept", "offer", "withdraw", "rest", "pause"]
    with create_local_hub() as hub:
        async with run_tutor(
            hub, load_lesson(write_lesson(tmp_path, re.search(r"```yaml\n(.*?)```", manual, re.S)[1]))
        ) as user:
            await user.press("f1")
            await user.wait_for_text("because you asked")
            await user.submit_text("Le chat")
            await user.wait_for_text("Question 2 of 2")
            await user.press("ctrl+e")
            await user.wait_for_text("You solved 1 of 1, 1 at the first try")
