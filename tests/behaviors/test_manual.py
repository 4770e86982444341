"""The examples of docs/behaviors.md, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from behaviors import Behavior
from behaviors.schema import build_json_schema
from behaviors.testing import play
from tests.behaviors.samples import make_conditional_behavior

PAGE = (Path(__file__).parents[2] / "docs/behaviors.md").read_text(encoding="utf-8")


def get_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def get_first_column(heading):
    table = PAGE.partition(heading)[2].partition("\n\n")[0]
    return re.findall("`(.*?)`", "".join(row.split("|")[1] for row in table.splitlines()[1:]))


@pytest.fixture(autouse=True)
def tutor_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tutor.yaml").write_text(get_code_blocks("yaml")[0])


def test_commands_print_documented_output():
    sessions = re.findall(r"^\$ (.*)\n((?:[^$].*\n)+)", "".join(get_code_blocks("console")), re.MULTILINE)
    assert len(sessions) == 3
    for command, expected in sessions:
        assert subprocess.check_output([sys.executable, "-m", *shlex.split(command)], text=True) == expected


def test_python_examples_run(capsys):
    names = {}
    for block in get_code_blocks("python"):
        exec(block, names)
    assert capsys.readouterr().out == "Want a hint? (sad for 3.0 s)\n"
    names["test_brief_frown_offers_no_hint"]()
    names["test_cooldown_limits_hints_to_one_per_minute"]()


def test_kiosk_example_emits_documented_actions():
    jsonschema.validate(YAML(typ="safe").load(get_code_blocks("yaml")[1]), build_json_schema())
    outcome = play(Behavior.parse(get_code_blocks("yaml")[1]), "angry 30, absent 1, happy 1")
    assert outcome.actions == ["show_simple_page", "offer_staff", "show_full_page"]


@pytest.mark.parametrize("when", get_first_column("| Condition |"))
def test_documented_condition_can_hold(when):
    signal = 3 * f", signal {name[1]}" if (name := re.search(r"signal: (\w+)", when)) else ""
    assert (
        play(
            make_conditional_behavior(when),
            f"happy masked turned 1, nod, angry turned mouthPucker=1 pitch=-20 6, sad people=2 30, absent 6{signal}",
        ).state
        == "after"
    )


@pytest.mark.parametrize("when", get_first_column("| Count |"))
def test_documented_count_holds_on_third_onset(when):
    once = "neutral 1, yawn, angry 2, signal died, " if "signal" in when else "neutral 1, yawn, angry 2, "
    assert [play(make_conditional_behavior(when), times * once).state for times in (2, 3)] == ["before", "after"]


def test_documented_steps_form_valid_script():
    assert play("tutor.yaml", ", ".join(get_first_column("| Step |"))).states == ["needs_help", "away"]
