"""The README, the tutorial and the recognizer's page, followed as a reader would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from recognizer.script import play_script
from tests.datasets import save_image
from tests.faces import get_clip_frame
from tests.hubs import HubProcess

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md"), ROOT / "recognizer/weights/README.md"]


def get_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run_python(*arguments, cwd=ROOT, env=None):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=env or os.environ, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def tutorial_directory(tmp_path):
    (tmp_path / "coach.yaml").write_text(get_code_blocks("docs/tutorial.md", "yaml")[0])
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_five_line_example_prints_each_emotion_change(page):
    with HubProcess("script:neutral 0.2, sad 0.2", "--wait") as hub:
        printed = run_python("-c", get_code_blocks(page, "python")[0], env=hub.environment)
    assert re.findall("neutral|sad", printed) == ["neutral", "sad"]


def test_tutorial_behavior_ignores_brief_frown(tutorial_directory):
    check, replay = (shlex.split(line) for line in get_code_blocks("docs/tutorial.md", "sh")[1].splitlines())
    assert ": ok" in run_python("-m", *check, cwd=tutorial_directory)
    assert re.findall(r'"type":"action","t":([\d.]+)', run_python("-m", *replay, cwd=tutorial_directory)) == ["14.0"]
    assert (
        run_python("-m", "hci", "diagram", "coach.yaml", cwd=tutorial_directory)
        == get_code_blocks("docs/tutorial.md", "mermaid")[0]
    )


def test_tutorial_app_prints_documented_output(tutorial_directory):
    with HubProcess("script:sad 3.3", "--wait") as hub:
        printed = run_python(
            "-c", get_code_blocks("docs/tutorial.md", "python")[1], cwd=tutorial_directory, env=hub.environment
        )
    assert printed == get_code_blocks("docs/tutorial.md", "text")[0]


def test_tutorial_tunes_custom_cue_rule(tmp_path):
    (tmp_path / "helper.yaml").write_text(get_code_blocks("docs/tutorial.md", "yaml")[1])
    (tmp_path / "labels.csv").write_text(get_code_blocks("docs/tutorial.md", "csv")[0])
    messages = list(play_script("neutral 5, confused=0.9 2.5, neutral 5.5, confused=0.9 2.5, neutral 3", fps=5))
    takes = (message.model_copy(update={"source": name}) for name in ("take1.mp4", "take2.mp4") for message in messages)
    (tmp_path / "takes.jsonl").write_text("".join(f"{message.model_dump_json()}\n" for message in takes))
    command = get_code_blocks("docs/tutorial.md", "sh")[-1].splitlines()[-1]
    assert re.search(r"held out .* 100% \(4/4\)", run_python("-m", *shlex.split(command), cwd=tmp_path))
    assert "{cue: confused, for: 2}" in (tmp_path / "tuned.yaml").read_text()


def test_recognizer_page_examples_run():
    video, crops, _ = get_code_blocks("docs/recognizer.md", "python")
    assert re.findall(r"s: (\w+)", run_python("-c", video))[:2] == ["neutral", "happy"]
    assert len(run_python("-c", crops).split()) == 2


def test_cues_page_examples_run():
    video, analyzer = get_code_blocks("docs/cues.md", "python")
    upset = [float(t) for t in re.findall(r"([\d.]+) s: upset", run_python("-c", video))]
    assert 11 in upset and min(upset) > 6
    assert "nearer" in run_python("-c", analyzer)


def test_custom_model_example_runs(tmp_path):
    graph = "g (float[1,1,64,64] x) => (float[1,7] y) { y = Constant <value = float[1,7] {0, 0, 0, 9, 0, 0, 0}> () }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}'), tmp_path / "mine.onnx")
    save_image(tmp_path / "me.png", get_clip_frame("happy"))
    ending = "import cv2; print(alone.process(cv2.imread('me.png'), 0)[1].emotion, alone.warnings)"
    assert run_python("-c", get_code_blocks("docs/recognizer.md", "python")[2] + ending, cwd=tmp_path) == "sad []\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_all_links_resolve(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor and target.exists() else []
        )
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{file}#{anchor}")
    assert broken == []
