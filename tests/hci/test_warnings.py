"""A warning that the recognizer adds in mid-run is passed on, once."""

import recognizer
from hci.analysis.file_analyzer import AnalysisOptions
from hci.analysis.job import run_job
from hci.demo import CLIP
from tests.hubs import connect_to_hub, create_local_hub, wait_for_message
from tests.media import run_ffmpeg


class WarningRecognizer(recognizer.Recognizer):
    """It has one warning from the start, one for its first moments, and another in its place after 0.2 s."""

    def reset(self, source=None):
        super().reset(source)
        self.warnings = ["an old profile"]

    def process(self, image, t, events=None):
        self.warnings[1:] = ["upside\x1bdown" if t >= 0.2 else "too dark"]
        return super().process(image, t, events)


def test_hub_logs_new_warning_and_sends_status_at_once(monkeypatch, caplog):
    monkeypatch.setattr(recognizer, "Recognizer", WarningRecognizer)
    with create_local_hub(str(CLIP)) as hub, connect_to_hub(hub) as client:
        assert wait_for_message(client, "status", warnings=["an old profile", "upside\x1bdown"]).t < 0.3
        wait_for_message(client, "status")
    assert [record.getMessage() for record in caplog.records if record.name == "hci"] == [
        "an old profile",
        "too dark",
        r"upside\x1bdown",
    ]


def test_analyze_prints_new_warning_with_file_name(tmp_path, capsys, monkeypatch):
    files = [str(tmp_path / name) for name in ("a.mp4", "b.mp4")]
    for file in files:
        run_ffmpeg("-i", CLIP, "-t", 1, "-preset", "ultrafast", file)
    monkeypatch.setattr(AnalysisOptions, "recognizer", lambda _: WarningRecognizer())
    run_job(files, AnalysisOptions(recognizer.Settings()), jobs=1)
    lines = capsys.readouterr().err.splitlines()
    assert lines == [
        "hci: an old profile",
        *(f"hci: {file}: {hint}" for file in files for hint in ("too dark", r"upside\x1bdown")),
    ]
