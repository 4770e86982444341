import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from behaviors import Behavior, Do, Runner, State, Transition, When
from behaviors.diagram import format_mermaid
from behaviors.schema import build_json_schema
from behaviors.testing import play, run_script
from recognizer.errors import InputError
from tests.behaviors.samples import TUTOR, make_conditional_behavior, quick_settings

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/schema/behavior.json").read_text(encoding="utf-8"))

FORMATTING_VARIANTS = [
    ("[angry, sad]", "[Anger, SADNESS]"),
    ("for: 3}", "for: 3s}"),
    ("for: 3}", "for: 3000ms}"),
    ("for: 3}", "for: '3.0 seconds'}"),
    ("cooldown: 60", "cooldown: 1 min"),
    ("initial: working\n", ""),
    ("name: tutor", "---\nversion: 1\nname: tutor"),
    ("[working, needs_help, away]", "{working: , needs_help: {}, away: }"),
    ("[working, needs_help, away]", "[{name: working}, {needs_help: }, away]"),
    ('[{name: offer_hint, data: {text: "Want a hint?"}}]', '{name: offer_hint, data: {text: "Want a hint?"}}'),
    ("from: working", "from: [working]"),
    ("\n", "\r\n"),
]


@pytest.mark.parametrize(
    ("clean", "typed"), [*FORMATTING_VARIANTS, ("name:", "\ufeffname:"), ("absent: true", "absent: yes")]
)
def test_formatting_variants_load_identically(tmp_path, clean, typed):
    assert clean in TUTOR
    (tmp_path / "é b.yaml").write_bytes(TUTOR.replace(clean, typed, 1 if clean != "\n" else -1).encode())
    assert Behavior.load(tmp_path / "é b.yaml") == Behavior.parse(TUTOR)


def test_states_may_be_named_like_booleans_numbers_or_methods():
    names = ["on", "off", "no", "1", "state", "trigger", "needs help", "reset"]
    moves = ", ".join(f"{{from: '*', to: {name}, when: {{signal: {name}}}}}" for name in names)
    behavior = Behavior.parse(f"name: x\nstates: [{', '.join(names)}]\ntransitions: [{moves}]")
    assert play(behavior, "sad 1, " + ", ".join(f"signal {name}" for name in names[::-1])).states == names[::-1]


def test_name_defaults_to_file_stem_and_data_is_json(tmp_path):
    (tmp_path / "desk.yml").write_text("states: [a]\ntransitions: [{from: a, do: {name: x, data: {1: 2027-01-02}}}]")
    behavior = Behavior.load(tmp_path / "desk.yml")
    assert (behavior.name, behavior.transitions[0].do[0].data) == ("desk", {"1": "2027-01-02"})


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_escapes_round_trip(indent):
    behavior = Behavior.parse(TUTOR.replace("tutor", "👨\u200d🔧").replace("hint?", "hint, Zoé? 🙂"))
    assert Behavior.parse(json.dumps(behavior.to_dict(), indent=indent)) == behavior


def test_anchors_and_merge_keys_are_expanded():
    text = "name: x\nstates: [a]\ntransitions:\n- &one {from: a, when: sad, do: x}\n- {<<: *one, when: happy}"
    assert play(Behavior.parse(text), "sad 1, happy 1").actions == ["x", "x"]


def test_python_constructors_match_yaml():
    hint = Do(name="offer_hint", data={"text": "Want a hint?"})
    upset = When(emotion=["angry", "sad"], for_=3)
    built = Behavior(
        name="tutor",
        states={"working": State(), "needs_help": State(), "away": State()},
        transitions=[
            Transition(from_="working", to="needs_help", when=upset, cooldown=60, do=hint),
            Transition(from_="needs_help", to="working", when=When(signal="answered")),
            Transition(from_="*", to="away", when=When(absent=True, for_="10s")),
            Transition(from_="away", to="working", when=When(absent=False)),
        ],
    )
    assert (
        built == Behavior.parse(TUTOR) == Behavior.parse(built.to_dict()) == Behavior.parse(json.dumps(built.to_dict()))
    )
    assert built.fingerprint == Behavior.parse(TUTOR).fingerprint != make_conditional_behavior("sad").fingerprint


def test_callback_for_unknown_action_is_rejected():
    behavior = Behavior.parse(TUTOR)
    assert behavior.on("offer_hint")(print) is print
    assert behavior.callbacks == {"offer_hint": [print]}
    with pytest.raises(InputError, match="did you mean 'offer_hint'"):
        behavior.on("offer_hnt")


@pytest.mark.parametrize(
    ("clean", "typed", "line", "expected_text"),
    [
        (
            "to: needs_help",
            "to: need_help",
            6,
            "transitions[0].to: unknown state 'need_help': did you mean 'needs_help'?",
        ),
        ("from: away", "from: Away", 12, "did you mean 'away'?"),
        ("initial: working", "initial: idle", 2, "use one of working, needs_help, away"),
        ("[angry, sad]", "[angry, hapy]", 7, "unknown emotion 'hapy': did you mean 'happy'?"),
        ("[angry, sad]", "bored", 7, "use one of angry, disgust"),
        ("[angry, sad]", "[]", 7, "this is empty"),
        ("[angry, sad]", "angry, sad", 7, "go in brackets"),
        ("[angry, sad]", "'angry, sad'", 7, "go in brackets"),
        ("{absent: false}", "present", 12, "write this as {present: true}"),
        ("cooldown:", "for:", 8, "'for' belongs inside 'when'"),
        ("cooldown:", "cool_down:", 8, "unknown key 'cool_down': did you mean 'cooldown'?"),
        ("transitions:", "transition:", 4, "did you mean 'transitions'?"),
        ("for: 3}", "for:3}", 7, "put a space after the colon"),
        ("for: 3}", "for: }", 7, "'for' has no value"),
        ("for: 3}", "for: soon}", 7, "'soon' is not a duration"),
        ("for: 3}", "for: -3}", 7, "expected a duration"),
        ("for: 3}", "for: .nan}", 7, "expected a duration"),
        ("for: 3}", "for: 3, for: 4}", 7, "duplicate key"),
        ("for: 3}", "confidence: 70}", 7, "write it as 0.6 or 60%"),
        ("for: 3}", "share: 60%, for: 20}", 7, "'share' and 'window' go together"),
        ("for: 3}", "share: 60%, window: 2h}", 7, "3600"),
        ("for: 3}", "absent: true}", 7, "can never hold"),
        ("{signal: answered}", "{for: 3}", 10, "time in a state is 'after'"),
        ("{signal: answered}", "{not: {signal: answered}}", 10, "a signal lasts only an instant"),
        ("{signal: answered}", "{}", 10, "the condition is empty"),
        ("absent: false", "absent: maybe", 12, "expected true or false"),
        ("away]", "away, deleted_count]", 3, "the state 'deleted_count' cannot be reached from 'working'"),
        ("away]", "away, away]", 3, "listed twice"),
        ("away]", "away, true]", 3, "put it in quotes"),
        ("away]", 'away, "\\e[2J"]', 3, "printable"),
        (
            "[working, needs_help, away]",
            "\n- working\n- needs_help\n- away: {on_entry: x}",
            6,
            "did you mean 'on_enter'?",
        ),
        ("[working, needs_help, away]", "working, needs_help", 3, "expected a list of states"),
        ("from: away, ", "", 12, "transitions[3].from: this key is missing"),
        ("away, to: working", "away", 12, "does nothing"),
        ("initial: working", "initial:\xa0working", 3, "no-break spaces"),
        ('"*"', "*", 11, 'put "*" in quotes'),
        ("    cooldown", "\tcooldown", 8, "indent with spaces"),
        ("name: tutor", "version: 2\nnew_key: 1\nname: tutor", 1, "reads version 1, not '2': upgrade"),
    ],
)
def test_invalid_definition_reports_line_and_fix(tmp_path, clean, typed, line, expected_text):
    (path := tmp_path / "tutor.yaml").write_text(TUTOR.replace(clean, typed, 1))
    with pytest.raises(InputError) as caught:
        Behavior.load(path)
    assert str(caught.value).startswith(f"{path}, line {line}: ")
    assert expected_text in str(caught.value)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (None, "No such file"),
        (b"", "found none"),
        (b"- a", "found none"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "save it as UTF-8"),
    ],
)
def test_file_without_definition_is_rejected(tmp_path, content, expected_text):
    if content is not None:
        (tmp_path / "b.yaml").write_bytes(content)
    with pytest.raises(InputError, match=expected_text):
        Behavior.load(tmp_path / "b.yaml")


def test_loading_never_runs_code(tmp_path, capsys):
    with pytest.raises(InputError, match="plain data"):
        Behavior.parse(f"name: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']\nstates: [a]")
    assert not (tmp_path / "made").exists()
    dotted = "name: x\nstates: {a: {on_exit: builtins.print}, b: {on_enter: sys.exit}}\ntransitions: [{from: a, to: b}]"
    assert play(Behavior.parse(dotted), "sad 1").actions == ["builtins.print", "sys.exit"]
    assert capsys.readouterr().out == ""


def make_definition(**parts):
    return {"name": "x", "states": ["a"], "transitions": [{"from": "a", "do": "x", **parts}]}


def make_nested_condition(depth):
    return {"not": make_nested_condition(depth - 1)} if depth else "sad"


@pytest.mark.parametrize(
    ("definition", "expected_text"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(20)), "aliases"),
        (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 99}]", "aliases"),
        ("a: &a [*a]", "levels deep"),
        ("[" * 5000, "levels deep"),
        ("#" * 64_001, "limit of 64,000"),
        (make_definition(when=make_nested_condition(30)), "levels deep"),
        (make_definition(when={"any": ["sad"] * 256}), "257 conditions"),
        (make_definition(when={"any": [{"emotion": "sad", "share": 1, "window": 9}] * 33}), "33 windows"),
        (make_definition(do=["x"] * 17), "limit is 16"),
        (make_definition(do={"name": "x", "data": {"text": "é" * 30_000}}), "limit is 48,000"),
        (make_definition() | {"states": list(range(65))}, "limit is 64"),
        (make_definition() | {"transitions": make_definition()["transitions"] * 129}, "limit is 128"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_definition_over_limit_is_rejected(definition, expected_text):
    with pytest.raises(InputError, match=expected_text):
        Behavior.parse(definition)


WORDS = [
    "a",
    "*",
    "sad",
    "3s",
    "60%",
    "name",
    "data",
    "emotion",
    "all",
    "not",
    "for",
    "share",
    "window",
    "signal",
    "after",
    "from",
    "to",
    "when",
    "do",
    "on_enter",
]
VALUES = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, 0.5, -1, 1e400, 10**400, "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=4,
)


def iterate_locations(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iterate_locations(value[key])


def runs_or_raises_printable_error(definition):
    try:
        behavior = Behavior.parse(definition)
    except InputError as error:
        return str(error).isprintable()
    decisions = list(run_script(Runner(behavior), "sad 4, absent 1"))
    return (
        all(d.model_dump_json() for d in decisions)
        and format_mermaid(behavior)
        and Behavior.parse(behavior.to_dict()) == behavior
    )


@quick_settings
@given(VALUES)
def test_arbitrary_value_runs_or_raises_printable_error(value):
    definition = Behavior.parse(TUTOR).to_dict()
    for container, key in list(iterate_locations(definition)):
        container[key], before = value, container[key]
        assert runs_or_raises_printable_error(definition)
        container[key] = before


@quick_settings
@given(st.integers(0, len(TUTOR)), st.integers(0, 9), st.text("[]{}:,-*&!|>'\"#%?\\\n\t\0 a1", max_size=4))
def test_arbitrary_text_edit_runs_or_raises_printable_error(at, deleted_count, typed):
    assert runs_or_raises_printable_error(TUTOR[:at] + typed + TUTOR[at + deleted_count :])


def test_published_schema_is_current():
    assert build_json_schema() == PUBLISHED, "run: hci check --schema > docs/schema/behavior.json"
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)


@pytest.mark.parametrize(("clean", "typed"), [*FORMATTING_VARIANTS, ("{absent: false}", "{not: Happy}")])
def test_schema_accepts_formatting_variants(clean, typed):
    jsonschema.validate(YAML(typ="safe").load(TUTOR.replace(clean, typed, 1)), PUBLISHED)


@pytest.mark.parametrize(("clean", "typed"), [("sad", "sadd"), ("cooldown", "cool"), ("for: 3", "for: ")])
def test_schema_rejects_typos(clean, typed):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(YAML(typ="safe").load(TUTOR.replace(clean, typed, 1)), PUBLISHED)


def make_text_with_data(data):
    return f"name: x\nstates: [a]\ntransitions:\n- from: a\n  do:\n  - name: say\n    data: {data}"


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        ("{text: Sorry, want a hint}", "line 7: data: 'want a hint' is a key with no value: a comma"),
        ("{price: 1,000}", "'000' is a key with no value: a comma"),
        ("{lines: [{text: Sorry, again}]}", "'again' is a key with no value: a comma"),
        ("\n      text:\n      size: 2", "line 8: data: 'text' is a key with no value: give"),
    ],
)
def test_data_key_without_value_is_rejected(data, expected_text):
    with pytest.raises(InputError, match=expected_text):
        Behavior.parse(make_text_with_data(data))


def test_explicit_null_and_quoted_comma_are_kept_in_data():
    behavior = Behavior.parse(make_text_with_data('{a: null, b: ~, c: "", d: "Sorry, again", e: [x, y]}'))
    assert behavior.transitions[0].do[0].data == {"a": None, "b": None, "c": "", "d": "Sorry, again", "e": ["x", "y"]}
    assert Behavior.parse(behavior.to_dict()) == behavior
