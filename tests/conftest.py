import os
from pathlib import Path
from unittest import mock

import pytest

from recognizer.sources import open_source
from tests.faces import CLIP

os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads would spin against the other test workers

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_itemcollected(item):
    if "shared" in item.fixturenames:
        item.add_marker("real_data")


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and reference outputs beside the checkout; skips the test where it is absent."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def isolated_home(tmp_path_factory, monkeypatch):
    """Isolate every test and its subprocesses from the user's token and settings."""
    for name in [name for name in os.environ if name.startswith("HCI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HCI_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session", autouse=True)
def initialize_ffmpeg_logging():
    """FFmpeg fixes its log level on first use, so open a source, as the product does, before a test writes video."""
    with mock.patch.dict(os.environ):
        open_source(str(CLIP)).close()
