import os
import re
import shutil
import socket

import pytest
from typer.testing import CliRunner

from hci import auth, cli
from hci.cli.diagnostics import run_checks
from hci.cli.settings import get_settings_path
from recognizer.models import onnx_model
from tests.hubs import create_local_hub


@pytest.fixture(autouse=True)
def fake_cameras_and_no_hub(monkeypatch):
    monkeypatch.setattr("recognizer.sources.list_cameras", lambda _: ["2: 640×480, Odd\x1b[2J"])
    monkeypatch.setattr("recognizer.sources.dv.list_event_cameras", lambda: ["davis:00000391, DAVIS"])
    with socket.socket() as unused_port:
        unused_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HCI_URL", f"127.0.0.1:{unused_port.getsockname()[1]}")
        yield


def run_doctor(*options):
    result = CliRunner().invoke(cli.build_app("doctor"), ["doctor", *options], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_healthy_installation_passes_and_writes_no_file():
    status, text = run_doctor()
    assert (status, list(auth.get_token_path().parent.iterdir())) == (0, []), text
    assert "--source 2: 640×480, Odd\\x1b[2J\n" in text
    assert "--source davis:00000391" in text
    assert re.search(r"note hub +no hub at .*hci serve", text)
    assert float(re.search(r"speed +([\d.]+) ms a frame", text)[1]) > 0


def test_hub_status_is_reported_without_token():
    with create_local_hub(token=auth.load_operator_token()) as hub:
        (status, text), (refused, refusal_text) = (
            run_doctor("--hub", hub.url, *options) for options in ([], ["--token", "wrong"])
        )
    assert (status, refused) == (0, 1)
    assert re.search(r"ok +hub .*scripted", text)
    assert re.search(r"FIX +hub .*refused the token", refusal_text)
    assert hub.token not in text


def test_all_faults_are_listed_in_one_run(tmp_path, monkeypatch):
    get_settings_path().write_text("[serve]\nprot = 1\n[doctor]\nhub = ''")
    auth.get_token_path().write_text("abc")
    auth.get_token_path().chmod(0o644)
    monkeypatch.setattr(
        onnx_model, "WEIGHTS_DIRECTORY", shutil.copytree(onnx_model.WEIGHTS_DIRECTORY, tmp_path / "weights")
    )
    os.truncate(onnx_model.WEIGHTS_DIRECTORY / "face.onnx", 1000)
    monkeypatch.setattr(onnx_model.DEFAULT_BUNDLE, "directory", onnx_model.WEIGHTS_DIRECTORY)
    monkeypatch.setattr(onnx_model.DEFAULT_BUNDLE, "_models", {})
    status, text = run_doctor()
    assert status == 1
    assert re.search(r"FIX +settings .*did you mean port", text)
    assert re.search(r"FIX +models .*face\.onnx .*--force-reinstall", text)
    assert os.name != "posix" or re.search(r"FIX +token +other users", text)


@pytest.mark.parametrize(
    ("others", "expected_requirement"),
    [
        (["opencv_python-9.1.0.7"], r"opencv-python==9\.1\.0\.7"),
        (["opencv_python-4.9.0.80"], r"opencv-python==\d\.\d+\.\*"),
        (["opencv_python-9.1.0.7", "opencv_contrib_python_headless-9.0.0.1"], r"opencv-contrib-python==9\.0\.0\.1"),
    ],
)
def test_conflicting_opencv_packages_recommend_superset(tmp_path, monkeypatch, others, expected_requirement):
    names = [other.partition("-")[0].replace("_", "-") for other in others]
    for other, name in zip(others, names, strict=True):
        (tmp_path / f"{other}.dist-info").mkdir()
        (tmp_path / f"{other}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {other.partition('-')[2]}\n")
    monkeypatch.syspath_prepend(tmp_path)
    finding = next(finding for topic, finding in run_checks(None, None) if topic == "opencv")
    removed = re.search(rf'uninstall --yes (.*) and then .* -m pip install "{expected_requirement}"', finding.text)[1]
    assert (finding.severity, set(removed.split())) == ("FIX", {*names, "opencv-python-headless"})
