"""The wheel, in a new environment that holds only what a plain install would bring.

Those libraries are linked in from this environment, so nothing is downloaded.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
BASE_DEPENDENCIES = PROJECT["dependencies"]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


def resolve_requirements(lines, extras=frozenset()):
    for requirement in map(Requirement, lines):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in {"", *extras}):
            yield (library := distribution(requirement.name))
            yield from resolve_requirements(library.requires or (), requirement.extras)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", directory, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(directory.iterdir())


@pytest.fixture(scope="module")
def run_installed(wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("plain")
    venv.create(directory, symlinks=True)
    site, python = Path(sysconfig.get_path("purelib", "venv", {"base": directory})), directory / "bin" / "python"
    libraries = {library.name: library for library in resolve_requirements(BASE_DEPENDENCIES)}.values()
    tops = {
        library.locate_file(top) for library in libraries for top in {file.parts[0] for file in library.files} - {".."}
    }
    for top in tops:
        if top.name != "__pycache__":
            (site / top.name).symlink_to(top)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel]
    subprocess.run(install, check=True, capture_output=True)

    def run_program(program, *arguments):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [directory / "bin" / program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=directory, env=env)

    return run_program


def test_wheel_contains_only_product_files(wheel):
    with ZipFile(wheel) as archive:
        sizes = {file.filename: file.file_size for file in archive.infolist()}
    weights = [f"recognizer/weights/{kind}.onnx" for kind in ("proposal", "look", "closeup", "face", "seen")]
    assert {
        *weights,
        "hci/demo/clip.mp4",
        "hci/demo/page/index.html",
        "hci/client/camera.js",
        "hci/dashboard/app.tcss",
    } <= sizes.keys()
    assert {path.relative_to(ROOT).as_posix() for path in ROOT.glob("recognizer/weights/*.*")} <= sizes.keys()
    assert sum(sizes[name] for name in weights) < 5e6
    assert {name.split("/")[0] for name in sizes if ".dist-info/" not in name} == {"behaviors", "hci", "recognizer"}
    assert not [name for name in sizes if name.endswith(".pt")]


def test_base_commands_run_without_torch(run_installed):
    assert "No module named 'torch'" in run_installed("python", "-c", "import torch").stderr
    clip = run_installed("python", "-c", "from hci.demo import CLIP; import hci.dashboard; print(CLIP)").stdout.strip()
    assert Path(clip).is_file() and not Path(clip).is_relative_to(ROOT)
    demo = run_installed("hci", "demo")
    assert (demo.returncode, demo.stderr, "emotion.changed" in demo.stdout) == (0, "", True)
    assert "happy" in {
        json.loads(line).get("emotion") for line in run_installed("hci", "analyze", clip).stdout.splitlines()
    }
    assert "saved" in run_installed("hci", "record", "short.aedat4", "--source", clip, "--seconds", "0.2").stderr


def test_new_app_runs_without_checkout(run_installed):
    assert run_installed("hci", "new", "coach").returncode == 0
    app = run_installed("python", "coach/app.py", "--source", "script:neutral 0.2")
    assert (app.returncode, app.stderr, "Hello!" in app.stdout) == (0, "", True)


@pytest.mark.parametrize(
    ("arguments", "extra", "library"),
    [
        (["train", "face", "."], "train", "torch"),
        (["convert", "pyvenv.cfg", "out.onnx"], "train", "onnxscript"),
        (["proxy", "--upstream", "unused"], "chat", "aiohttp"),
        (["mcp"], "chat", "mcp"),
        (["mqtt", "--broker", "unused"], "mqtt", "aiomqtt"),
    ],
)
def test_missing_extra_reports_install_command(run_installed, arguments, extra, library):
    result = run_installed("hci", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"seen-hci[{extra}]: run " in result.stderr
    assert re.search(f'-m pip install.* "{library}[<>]', result.stderr)


def test_requires_python_matches_python_version_file():
    major, minor = map(int, (ROOT / ".python-version").read_text().split("."))
    assert PROJECT["requires-python"] == f">={major}.{minor},<{major}.{minor + 1}"


def test_browser_package_version_matches_python_package():
    assert json.loads((ROOT / "hci/client/package.json").read_text())["version"] == PROJECT["version"]


def test_version_option_prints_project_version(run_installed):
    result = run_installed("hci", "--version")
    assert (result.returncode, result.stdout, result.stderr) == (0, f"seen-hci {PROJECT['version']}\n", "")
