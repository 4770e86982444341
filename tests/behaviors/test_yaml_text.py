"""YAML as people type and save it."""

import json
import subprocess
import sys

import pytest

from behaviors import Behavior
from behaviors.loading import read_yaml
from recognizer.errors import InputError
from tests.behaviors.samples import TUTOR

TEMPLATE = "name: x\nstates: [a]\ntransitions:\n- from: a\n  do:\n    name: say\n    data:\n      value: {}\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("typed", "expected", "warning"),
    [
        ("Go to desk #2", "Go to desk #2", "'#2' is read as part of the text"),
        ("Desk #2, on the left  # a comment", "Desk #2, on the left", "part of the text"),
        ("Join #general", "Join", "'#general' is read as a comment"),
        ("Hello # a comment", "Hello", None),
        ("Hello   #2 of the greetings", "Hello", None),
        ("3 #maximum", 3, None),
        ("'Go to desk #2'", "Go to desk #2", None),
        ("01632960123", "01632960123", 'write "01632960123" in quotes'),
        ("+441632960123", "+441632960123", "is read as text"),
        ("[007, 7]", ["007", 7], "is read as text"),
        ("1.10", 1.1, 'write "1.10" in quotes'),
        ("0x1F", 31, "is read as a number"),
        ("[0, -3, 0.5, 2.0, 12:30, no]", [0, -3, 0.5, 2.0, "12:30", "no"], None),
        ("[1,000, 1000]", ["1,000", 1000], "1,000 is read as one item"),
        ("[£1,250,000.50, none]", ["£1,250,000.50", "none"], "one item"),
        ("[2,000]", ["2,000"], "one item"),
        ("[255,128,100]", [255, 128, 100], "is read as 3 items"),
        ("[0,5, 1/2]", [0, 5, "1/2"], "0,5 is read as 2 items"),
        ("[1,2,3]", [1, 2, 3], None),
        ("[1, 500]", [1, 500], None),
    ],
)
def test_action_data_keeps_typed_value_or_warns_with_line(typed, expected, warning, newline):
    warnings = []
    behavior = Behavior.parse(TEMPLATE.format(typed).replace("\n", newline), warn=warnings.append)
    assert behavior.transitions[0].do[0].data == {"value": expected}
    assert [message.startswith("behaviour, line 8: ") and warning in message for message in warnings] == [True] * bool(
        warning
    )


def test_comments_and_numbers_outside_data_keep_their_meaning():
    text = "name: x #1 rule\nstates: [007]\ntransitions:\n- from: 007 #idle\n  cooldown: 060 #1 minute\n  do: x"
    warnings = []
    behavior = Behavior.parse(text, warn=warnings.append)
    assert (behavior.name, behavior.initial, behavior.transitions[0].cooldown) == ("x", "007", 60)
    assert "line 1: '#1 rule' is read as a comment" in warnings[0]


def test_json_is_never_reinterpreted():
    definition = Behavior.parse(TEMPLATE.format("[[1, 500], 'a, b', 1.0e-7]"), warn=len).to_dict()
    behavior = Behavior.parse(json.dumps(definition, separators=(",", ":")), warn=pytest.fail)
    assert behavior.to_dict() == definition


def test_read_yaml_keeps_typed_text_and_logs_warnings(tmp_path, caplog):
    (path := tmp_path / "lesson.yaml").write_text("ask: Go to desk #2\nanswer: [1,000, 1000]\nphone: 0163\nx: 0.50")
    assert read_yaml(path) == {"ask": "Go to desk #2", "answer": ["1,000", "1000"], "phone": "0163", "x": "0.50"}
    assert [message.split(": ")[0] for message in caplog.messages] == [f"{path}, line 1", f"{path}, line 2"]


def test_check_prints_warning_and_succeeds(tmp_path):
    (tmp_path / "a.yaml").write_text(TEMPLATE.format("01632960123"))
    result = subprocess.run([sys.executable, "-m", "hci", "check", tmp_path / "a.yaml"], capture_output=True, text=True)
    assert (result.returncode, ": ok" in result.stdout) == (0, True)
    assert result.stderr.startswith(f"hci: {tmp_path / 'a.yaml'}, line 8: 01632960123 is read as text")


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (TEMPLATE.format('"Hello') + "- {from: a, do: x}\n", "line 8: a quote is not closed"),
        (TEMPLATE.format("'Hello"), "line 8: a quote is not closed"),
        (TUTOR.replace('hint?"', "hint?"), "line 9: a quote is not closed"),
        (TUTOR.replace('"Want a hint?"', "Desk #2"), "line 9: '#' starts a comment"),
        (TUTOR.replace("for: 3}", "for: 3"), "the bracket on line 7 is closed"),
        (TEMPLATE.format("#ff0000"), "line 8: data: 'value' is a key with no value: '#' starts a comment"),
    ],
)
def test_syntax_error_names_line_of_its_cause(text, expected_text):
    with pytest.raises(InputError, match=expected_text):
        Behavior.parse(text)


def test_quoted_text_may_span_lines():
    assert Behavior.parse(TEMPLATE.format('"two\n        lines"')).transitions[0].do[0].data == {"value": "two lines"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_file_loads_identically_in_common_encodings(tmp_path, encoding):
    text = TUTOR.replace("Want a hint?", "Voilà, un café à 2 € – d’accord?")
    (tmp_path / "tutor.yaml").write_bytes(text.encode(encoding))
    assert Behavior.load(tmp_path / "tutor.yaml") == Behavior.parse(text)
