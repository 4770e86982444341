import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hci.cli import commands
from hci.cli.settings import _get_options, describe_settings, get_settings_path, load_settings
from recognizer.errors import InputError

PAGE = (Path(__file__).parents[3] / "docs" / "settings.md").read_text(encoding="utf-8")


def load_values(command, text=None):
    if text is not None:
        get_settings_path().write_bytes(text.encode())
    return {name: setting.value for name, setting in load_settings(command).items()}


@pytest.mark.parametrize("convert", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_documented_file_sets_each_command_separately(convert):
    text = convert(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    kiosk = str(get_settings_path().with_name("kiosk.yaml"))
    expected = {"source": "0", "behavior": [kiosk], "by_consent": True, "region": ["80,0,480,480"], "port": 9000}
    assert load_values("serve", text) == expected
    assert load_values("analyze") == {"format": "csv", "window": 1.5}
    assert load_values("proxy") == {}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_file_loads_in_windows_encodings(encoding):
    get_settings_path().write_bytes("[serve]\nbehavior = 'café’s.yaml'".encode(encoding))
    assert load_values("serve") == {"behavior": [str(get_settings_path().with_name("café’s.yaml"))]}


def test_variables_override_file_for_their_command_only(monkeypatch):
    for name, value in {"HCI_SERVE_PORT": "2", "HCI_SERVE_PREVIEW": "false", "HCI_HOST": "0.0.0.0"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HCI_SERVE_BEHAVIOR", f"a b.yaml{os.pathsep}c.yaml")
    monkeypatch.setenv("HCI_SERVE_MODEL", " ")
    expected = {"port": 2, "preview": False, "loop": True, "behavior": ["a b.yaml", "c.yaml"]}
    assert load_values("serve", "[serve]\nport = 1\npreview = true\nloop = true") == expected
    assert load_values("proxy") == {}
    assert list(describe_settings("serve", [])) == ["HCI_HOST is ignored: did you mean HCI_SERVE_HOST?"]


def test_variable_of_hyphenated_command_does_not_reach_shorter_command(monkeypatch):
    monkeypatch.setenv("HCI_TRAIN_CUES_NAMES", "bored")
    assert (load_values("train-cues"), load_values("train")) == ({"names": "bored"}, {})


def test_global_variables_take_precedence_over_file(monkeypatch):
    monkeypatch.setenv("HCI_MQTT_PASSWORD", "secret")
    assert load_values("mqtt", '[mqtt]\nhub = "file"') == {"hub": "file"}
    monkeypatch.setenv("HCI_URL", "general")
    assert load_values("mqtt") == {}
    monkeypatch.setenv("HCI_MQTT_HUB", "particular")
    assert load_values("mqtt") == {"hub": "particular"}


def test_keys_match_flags_and_paths_are_relative_to_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HCI_CONFIG", str(tmp_path / "other.toml"))
    with pytest.raises(InputError, match=r"other\.toml: No such file"):
        load_values("serve")
    (tmp_path / "clip.mp4").touch()
    text = '[serve]\nsource = "clip.mp4"\nmodel = "face"\nbehavior = "~/a.yaml"\n[train]\nfrom = "a.pt"'
    expected = {"source": str(tmp_path / "clip.mp4"), "model": "face", "behavior": [str(Path.home() / "a.yaml")]}
    assert load_values("serve", text) == expected
    assert load_values("train") == {"start": str(tmp_path / "a.pt")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[serve]\nby-concent = true", re.search(r"hci: /etc/hci.toml: (.*)", PAGE)[1]),
        ("[server]\npresence-only = true", "[server] is not a command: did you mean [serve]?"),
        ("presence-only = true", "presence-only is outside any table"),
        ("[[serve]]", "must be one table"),
        ("version = 2", "upgrade seen-hci"),
        ("[serve]\nport = 99999", "[serve] port: input should be less than or equal to 65535"),
        ("[serve]\nport = true", "not true or false"),
        ("[serve]\nhost = ''", "this is empty"),
        ("[serve]\npreview = 'maybe'", "give true or false"),
        ("[serve]\nwindow = 0", "[serve] window: input should be greater than 0"),
        ("[serve]\nregion = [1, 2]", "[serve] region: give x,y,width,height"),
        ("[serve]\ntls-key = 'a'\ntls_key = 'b'", "set twice"),
        ('[serve]\ntls-cert = "C:\\temp\\new.pem"', "single quotes"),
        ('[serve]\ntls-cert = "C:\\Users\\a.pem"', "single quotes"),
        ("[serve]\nsource = “0”", "(at line 2, column 10): use straight"),
        ("[serve]\nloop = True", "key = true"),
        pytest.param("#" * 70_000, "limit of 64,000", id="long"),
        pytest.param("a = " + "[" * 5000, "recursion", id="deep"),
    ],
)
def test_invalid_setting_reports_location_and_fix(text, expected):
    with pytest.raises(InputError) as caught:
        load_values("serve", text)
    assert str(caught.value).startswith(f"{get_settings_path()}: ")
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("command", "name", "expected"),
    [
        ("serve", "HCI_SERVE_PRESENSE_ONLY", "did you mean HCI_SERVE_PRESENCE_ONLY?"),
        ("serve", "HCI_SERVE_PORT", "valid integer"),
        ("token", "HCI_TOKEN_OPERATOR", "give --operator"),
        ("proxy", "HCI_PROXY_ALLOW_REMOTE", "give --allow-remote"),
        ("analyze", "HCI_ANALYZE_OVERWRITE", "give --overwrite"),
        ("serve", "HCI_SERVE_ANALYZER", "give --analyzer"),
        ("mcp", "HCI_MCP_TOKEN", "variable HCI_TOKEN"),
    ],
)
def test_invalid_variable_is_rejected(monkeypatch, command, name, expected):
    monkeypatch.setenv(name, "true")
    with pytest.raises(InputError, match=f"^{name}: .*{re.escape(expected)}"):
        load_values(command)


KEYS = [(command, key) for command in commands.list_names() for key in _get_options(command)]
VALUES = [
    "1",
    "-1",
    "0.5",
    "nan",
    "true",
    "'a'",
    "'~nobody-here/a'",
    "[]",
    "[1, 'a']",
    "[[1]]",
    "{a = 1}",
    "2020-01-01",
]


@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(KEYS), st.sampled_from(VALUES))
def test_any_value_is_accepted_or_rejected_with_key_name(command_and_key, value):
    command, key = command_and_key
    try:
        assert len(load_values(command, f"[{command}]\n{key} = {value}")) == 1
    except InputError as error:
        assert f"[{command}] {key}: " in str(error)
