"""The examples of docs/seen.md, on stand-ins for the authors' files, with training cut to one step."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hci.cli import build_app
from tests.see import write_published, write_see

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/seen.md").read_text(encoding="utf-8")


def block_text(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


@pytest.mark.timeout(600)
def test_seen_manual_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_see(tmp_path / "SEE")
    write_published("save_180.pth")
    shutil.copytree(ROOT / "checkpoints", "checkpoints")
    for line in block_text("sh").splitlines():
        _, *words = shlex.split(line)
        brief = ["--steps", "1", "--batch", "16"] * (words[0] == "train")
        result = CliRunner().invoke(build_app(words[0]), words + brief, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    exec(block_text("python"), names := {})
    assert names["scores"].sum() == pytest.approx(1)
    assert names["figures"].keys() >= {"WAR", "UAR", "sad recall", "low WAR"}
