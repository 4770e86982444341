import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from hci import demo
from hci.cli.settings import get_settings_path

REPLAY = ["replay", str(demo.BEHAVIOR)]


def run_hci(*arguments, setup_code="", **options):
    command = [
        sys.executable,
        "-c",
        f"import sys; {setup_code or 'pass'}; from hci.cli import main; main()",
        *arguments,
    ]
    return subprocess.run(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options)


def test_help_imports_no_heavy_library_and_ignores_invalid_settings():
    get_settings_path().write_text("nonsense")
    blocked = "sys.modules.update(dict.fromkeys(['numpy', 'pydantic', 'asyncio', 'rich', 'cv2', 'torch']))"
    assert "doctor" in run_hci("--help", setup_code=blocked).stdout
    assert "--source" in run_hci("serve", "--help").stdout
    assert run_hci("token").stderr.startswith(f"hci: {get_settings_path()}: ")


def test_setting_applies_with_notice_and_flag_overrides_it():
    with_flag = run_hci(*REPLAY, "--script", "neutral 5")
    get_settings_path().write_text("[replay]\nscript = 'neutral 5'")
    with_file, overridden = run_hci(*REPLAY), run_hci(*REPLAY, "--script", "absent 5")
    assert with_file.stdout == with_flag.stdout != overridden.stdout
    assert (with_file.stderr, overridden.stderr) == (f"hci: using --script from {get_settings_path()}\n", "")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["diagram", "a\x1b[2J\n.yaml"], r"a\x1b[2J\n.yaml"),
        (["check", "a\x1b[2J\n.yaml"], r"a\x1b[2J\n.yaml"),
        (["serve", "--prot", "1"], "--port"),
        (["serve", "--port", "x"], "hci serve --help"),
        (["serve", "--region", "0,0,9,9", "--region", "9,0,9,9"], "--region is given 2 times"),
        (["sevre"], "serve"),
    ],
)
def test_error_is_one_line_with_control_characters_escaped(arguments, expected):
    result = run_hci(*arguments)
    assert (result.returncode > 0, result.stdout, result.stderr.count("\n")) == (True, "", 1)
    assert expected in result.stderr


def test_windows_expands_wildcards_but_not_variables(tmp_path):
    """Windows is simulated by patching Typer and `hci.cli`."""
    windows = (
        "import os, types, typer.core, hci.cli as cli; cli.SHELL_EXPANDS_ARGUMENTS = False;"
        "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})"
    )
    spy = "import hci.mqtt; hci.mqtt.Broker = lambda url, password, **_: sys.exit(password)"
    password = "~pa$HOME%HOME%${HOME}*"
    result = run_hci("mqtt", "--broker", "mqtt://127.0.0.1", "--password", password, setup_code=f"{windows}; {spy}")
    assert result.stderr == f"{password}\n"
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text("states: [idle]")
    result = run_hci("check", "~/*.yaml", setup_code=windows, env=os.environ | {"HOME": str(tmp_path)})
    assert result.stdout.count(": ok") == 2


@pytest.mark.parametrize(
    ("package", "script"),
    [("behaviors", "import hci"), ("recognizer", "import hci"), ("recognizer", "from behaviors import Behavior")],
)
def test_user_module_that_shadows_package_is_reported(tmp_path, package, script):
    (tmp_path / "behaviors").mkdir()  # a directory of YAML files is harmless
    (tmp_path / "app.py").write_text(script)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    run = partial(subprocess.run, [sys.executable, tmp_path / "app.py"], env=env, capture_output=True, text=True)
    assert run().stderr == ""
    (tmp_path / f"{package}.py").write_text("print('mine')")
    result = run()
    assert result.stdout == ""
    assert (
        f"{tmp_path / package}.py hides seen-hci's own '{package}' package: rename it" in result.stderr.splitlines()[-1]
    )


def test_openblas_uses_one_thread_except_in_train(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    print_variable = "import atexit, os; atexit.register(lambda: print(os.environ.get('OPENBLAS_NUM_THREADS')))"
    assert [run_hci(name, "--help", setup_code=print_variable).stdout.split()[-1] for name in ("analyze", "train")] == [
        "1",
        "None",
    ]


@pytest.mark.parametrize("arguments", [["token"], [*REPLAY, "--script", "neutral 5"]])
def test_closed_stdout_pipe_exits_without_message(arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = run_hci(*arguments, stdout=write_end)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_on_stdout_prints_one_line():
    with Path("/dev/full").open("w") as full:
        result = run_hci("token", stdout=full)
    assert (result.returncode, result.stderr) == (1, "hci: [Errno 28] No space left on device\n")
