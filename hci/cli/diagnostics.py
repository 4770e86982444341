"""The checks of `hci doctor`. Each imports its own dependencies, so that a broken library fails only that check."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distributions, requires, version
from importlib.util import find_spec
from itertools import islice
from typing import Literal, NamedTuple

from hci import auth
from hci.auth import get_home_directory
from hci.cli import commands, extras
from hci.cli.settings import describe_settings, get_settings_path, load_settings
from recognizer.errors import InputError

BENCHMARK_FRAME_COUNT = 150
FRAME_INTERVAL_MS = 1000 / 30
HUB_TIMEOUT_S = 3
OPENCV_PACKAGES = ("opencv-contrib-python", "opencv-contrib-python-headless", "opencv-python", "opencv-python-headless")
"""The packages that install `cv2`, from the most complete to the least."""


class Finding(NamedTuple):
    """The result of a check. The severity `note` concerns an optional feature."""

    severity: Literal["ok", "note", "FIX"]
    text: str


def run_checks(url: str | None, token: str | None) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its topic. It writes nothing, and turns each webcam on for a moment."""
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "version": _check_version,
        "opencv": _check_opencv,
        "settings": _check_settings,
        "webcam": _check_webcams,
        "event camera": _check_event_cameras,
        "models": _check_models,
        "extras": _check_extras,
        "token": _check_token,
        "hub": partial(_check_hub, url, token),
        "speed": _check_speed,
    }
    for topic, check in checks.items():
        try:
            yield from ((topic, finding) for finding in check())
        except (InputError, OSError) as error:
            yield topic, Finding("FIX", str(error))
        except ImportError as error:
            yield topic, Finding("FIX", f"a library does not load ({error}): install seen-hci in a new environment")


def _check_version() -> Iterator[Finding]:
    system = f"{platform.system()} {platform.machine()}"
    yield Finding("ok", f"seen-hci {version('seen-hci')} on Python {platform.python_version()}, {system}")


def _check_opencv() -> Iterator[Finding]:
    versions = {name: package.version for name in OPENCV_PACKAGES for package in islice(distributions(name=name), 1)}
    package_list = " and ".join(f"{name} {release}" for name, release in versions.items())
    if len(versions) < 2:
        yield Finding("ok", package_list or "not from pip")
        return
    name, release = next(iter(versions.items()))
    if "contrib" in name and "opencv-python" in versions:
        name = OPENCV_PACKAGES[0]  # one package provided the GUI, and another the contrib modules
    min_version = next(
        line for line in requires("seen-hci") or () if line.startswith(f"{OPENCV_PACKAGES[-1]}>=")
    ).partition(">=")[2]
    requirement = (
        f"{name}=={release}" if _parse_version(release) >= _parse_version(min_version) else f"{name}=={min_version}.*"
    )
    uninstall, install = (
        extras.format_pip_command("uninstall --yes", *versions),
        extras.format_pip_command("install", f'"{requirement}"'),
    )
    server_hint = "" if "headless" in name else " (on a server with no display, take its -headless variant)"
    yield Finding(
        "FIX", f"{package_list} overwrite each other's files: run {uninstall} and then {install}{server_hint}"
    )


def _parse_version(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


def _check_settings() -> Iterator[Finding]:
    errors, path = set(), get_settings_path()
    for command in commands.list_names():
        try:
            settings = load_settings(command)
        except InputError as error:
            errors.add(str(error))
        else:
            yield from (Finding("note", f"{command}: {note}") for note in describe_settings(command, settings.values()))
    yield from (Finding("FIX", message) for message in sorted(errors))
    if not errors:
        yield Finding("ok", str(path) if os.path.lexists(path) else f"no file; it would be {path}")


def _check_webcams() -> Iterator[Finding]:
    from recognizer.sources import list_cameras
    from recognizer.sources.webcam import describe_webcam_failure

    failures: list[str] = []
    cameras = list_cameras(failures.append)
    yield from (Finding("ok", f"--source {camera}") for camera in cameras)
    if not cameras:
        yield Finding("note", failures[0] if failures else describe_webcam_failure("0").partition(";")[0])


def _check_event_cameras() -> Iterator[Finding]:
    from recognizer.sources.dv import list_event_cameras

    cameras = list_event_cameras()
    yield from (Finding("ok", f"--source {camera}") for camera in cameras)
    if not find_spec("dv_processing"):
        yield Finding("note", "a DAVIS and .aedat4 files need dv-processing: run pip install dv-processing")
    elif not cameras:
        yield Finding("note", "no DAVIS found; it is optional, and on Linux needs iniVation's udev rules")


def _check_models() -> Iterator[Finding]:
    from recognizer.models.onnx_model import WEIGHTS_DIRECTORY, OnnxModel

    loaded = []
    for kind in ("proposal", "look", "closeup", "face", "seen"):
        path = WEIGHTS_DIRECTORY / f"{kind}.onnx"
        try:
            OnnxModel(path, kind)
        except InputError:
            yield Finding("FIX", f"{path} is missing or damaged: install seen-hci again, with --force-reinstall")
        else:
            loaded.append(f"{kind} {path.stat().st_size / 1e6:.1f} MB")
    if loaded:
        yield Finding("ok", ", ".join(loaded))


def _check_extras() -> Iterator[Finding]:
    if installed := list(filter(extras.is_installed, extras.EXTRA_PURPOSES)):
        yield Finding("ok", ", ".join(installed))
    for extra, purpose in extras.EXTRA_PURPOSES.items():
        if extra not in installed and extra != "teacher":  # which few need, and `hci train` names
            yield Finding("note", f"no [{extra}]; for {purpose}, run {extras.format_install_command(extra)}")


def _check_token() -> Iterator[Finding]:
    path, directory = auth.get_token_path(), get_home_directory().absolute()
    if not auth.find_token():
        existing_parent = next(filter(os.path.exists, (directory, *directory.parents)))
        if existing_parent.is_dir() and os.access(existing_parent, os.W_OK):
            yield Finding("ok", f"none yet; the first hub makes {path}")
        else:
            yield Finding("FIX", f"cannot be saved in {directory}: {auth.REMOTE_TOKEN_HINT}")
    elif os.environ.get("HCI_TOKEN", "").strip():
        yield Finding("ok", "from HCI_TOKEN")
    elif os.name == "posix" and path.stat().st_mode & 0o077:
        yield Finding("FIX", f"other users may be able to read {path}: delete it, and restart the hub to make another")
    else:
        yield Finding("ok", str(path))


def _check_hub(url: str | None, token: str | None) -> Iterator[Finding]:
    from hci.client import NoHub, connect
    from hci.client.connection import HubAddress

    try:
        with connect(url, token, types=["status"]) as client:
            while (status := client.receive(HUB_TIMEOUT_S)) and status.type == "hello":
                pass
    except NoHub as error:
        yield Finding("note", str(error))
        return
    except TimeoutError:
        status = None
    address = HubAddress(url, token, None).url
    if status is None or status.type != "status":
        yield Finding("note", f"{address} answered, but sent no status: try again")
    elif status.health in ("lost", "stalled"):
        yield Finding("FIX", f"{address} is waiting for its source to come back: {status.detail}")
    else:
        scripted = ", scripted" if client.hello and client.hello.scripted else ""
        yield Finding("ok", f"{address}: {status.health}{scripted}, {status.fps:.0f} frames a second")
        yield from (Finding("note", warning) for warning in status.warnings)


def _check_speed() -> Iterator[Finding]:
    from hci.demo import CLIP
    from recognizer import Recognizer
    from recognizer.sources import open_source

    try:
        recognizer = Recognizer()
    except InputError:
        yield Finding("note", "not measured, as a model does not load")
        return
    durations, emotion_count = [], 0
    with open_source(str(CLIP)) as source:
        for frame in islice(source, BENCHMARK_FRAME_COUNT):
            start_time = time.perf_counter()
            messages = recognizer.process(frame.image, frame.t)
            durations.append(time.perf_counter() - start_time)
            emotion_count += any(message.type == "reading" and message.emotion for message in messages)
    if not emotion_count:
        raise InputError("no emotion was read in the bundled clip: install seen-hci again, with --force-reinstall")
    mean_ms = 1000 * sum(durations) / len(durations)
    summary = f"{mean_ms:.1f} ms a frame at 640x480: {mean_ms / FRAME_INTERVAL_MS:.0%} of a core at 30 frames a second"
    if mean_ms < FRAME_INTERVAL_MS:
        yield Finding("ok", summary)
    else:
        yield Finding("note", f"{summary}, so frames will be dropped: close other programs, or give --model face")
