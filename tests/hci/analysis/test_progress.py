import io

from hci.analysis import progress
from hci.analysis.progress import ProgressReporter


def test_log_gets_plain_progress_lines_when_due(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 1000)
    assert not ProgressReporter(progress=True).is_due()
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 0)
    assert not ProgressReporter(progress=False).is_due()
    reporter = ProgressReporter(progress=True)
    assert reporter.is_due()
    reporter.show_progress("30 of 60 s, a.mp4", 0.5)
    reporter.show_progress("30 s, b\x1b.webm", None)
    assert capsys.readouterr() == ("", "hci: 50%, 30 of 60 s, a.mp4\nhci: 30 s, b\\x1b.webm\n")


def test_terminal_bar_is_cleared_before_other_lines(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    reporter = ProgressReporter(progress=True)
    reporter.show_progress("[/red].mp4", 0.5)
    reporter.print_line("a note")
    assert "50%" in terminal.getvalue()
    assert "[/red].mp4" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2Khci: a note\n")
