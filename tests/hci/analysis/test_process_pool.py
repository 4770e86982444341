import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hci.analysis import timesteps
from hci.analysis.file_analyzer import AnalysisOptions
from hci.analysis.job import run_job
from hci.analysis.process_pool import MAX_BATCH_BYTES, MAX_BATCH_FILES, split_into_batches
from recognizer import Settings
from recognizer.sources import open_file
from tests.faces import CLIP
from tests.hci.analysis.recorded import make_recorded_run, save_recording
from tests.hubs import wait_until
from tests.media import run_ffmpeg

ANALYZE = [sys.executable, "-m", "hci", "analyze", "--no-progress"]
PID_ANALYZER = """
import os
class Where:
    cues = {"process": "Its id."}
    def update(self, sight):
        return {"process": os.getpid() % 1000 / 1000}
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_ffmpeg("-i", CLIP, "-frames", 1, "a.jpg")


def test_small_photos_are_batched_and_other_files_are_not():
    Path("large.png").write_bytes(bytes(MAX_BATCH_BYTES))
    Path("small.jpg").write_bytes(b"1")
    files = ["a.mp4", "b.mp4", *["small.jpg"] * (MAX_BATCH_FILES + 2), "large.png", "gone.jpg", "c.jsonl"]
    assert [len(batch) for batch in split_into_batches(files)] == [1, 1, MAX_BATCH_FILES, 2, 1, 1, 1]


def test_parallel_output_equals_serial_output():
    run_ffmpeg("-i", CLIP, "-t", 4, "-c", "copy", "long.mp4")
    run_ffmpeg("-i", CLIP, "-t", 1, "-c", "copy", "short.mkv")
    Path("cut.mkv").write_bytes(Path("short.mkv").read_bytes()[:-5000])
    files = [
        "long.mp4",
        "short.mkv",
        "gone.mp4",
        *["a.jpg"] * 20,
        "cut.mkv",
        save_recording(Path("a.jsonl"), make_recorded_run("sad 1")),
    ]
    outcomes = []
    for jobs in "13":
        options = ["--jobs", jobs, "--report", "a.html", "--timeline", "lines", "--format", "csv"]
        result = subprocess.run([*ANALYZE, *files, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        written = {path: path.read_bytes() for path in [Path("a.html"), *Path("lines").iterdir()]}
        outcomes.append((result.returncode, result.stdout, written))
        shutil.rmtree("lines")
        Path("a.html").unlink()
    assert outcomes[0] == outcomes[1]
    assert (result.returncode, len(written), result.stdout.count(b"hci: ")) == (1, 6, 2)


def test_worker_loads_custom_analyzer():
    Path("where.py").write_text(PID_ANALYZER)
    run_ffmpeg("-i", CLIP, "-t", 0.2, "-c", "copy", "a.mp4")
    options = ["--jobs", "2", "--analyzer", "where.py:Where", "--format", "csv"]
    rows = subprocess.check_output([*ANALYZE, "a.mp4", "a.mp4", *options], text=True).splitlines()[1:]
    assert len({row.rpartition(",")[2] for row in rows} - {""}) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals, and forked workers")
@pytest.mark.parametrize("stop", ["kill", "ctrl-c", "close the pipe"])
def test_stopped_run_leaves_no_worker_or_partial_file(stop):
    run_ffmpeg("-stream_loop", 50, "-i", CLIP, "-c", "copy", "a.mkv")
    command = [*ANALYZE, "a.mkv", shutil.copy("a.mkv", "b.mkv"), "--jobs", "2", "--report", "a.html"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        assert b'"a.mkv"' in process.stdout.readline()
        workers = process.children()
        if stop == "close the pipe":
            process.stdout.close()
        else:
            os.killpg(process.pid, signal.SIGINT) if stop == "ctrl-c" else process.kill()
            process.stdout.read()
        stderr = process.stderr.read().decode()
    wait_until(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))
    assert (len(workers), process.returncode != 0, Path("a.html").exists()) == (2, True, False)
    assert stderr == ""


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
@pytest.mark.skipif(sys.platform != "linux", reason="a forked worker inherits the patch")
def test_killed_worker_fails_only_its_current_file(monkeypatch, capsys):
    def open_or_die(file, **options):
        if file.startswith("fatal"):
            os.kill(os.getpid(), signal.SIGKILL)
        return open_file(file, **options)

    monkeypatch.setattr(timesteps, "open_file", open_or_die)
    names = [f"fatal{index}.jpg" if index in (3, 15, 16) else f"{index}.jpg" for index in range(20)]
    files = [shutil.copy("a.jpg", name) for name in names]
    assert not run_job(files, AnalysisOptions(Settings(), format="csv"), output=Path("out.csv"), jobs=2)
    sources = [line.partition(",")[0] for line in Path("out.csv").read_text().splitlines()[1:]]
    assert sources == [name for name in names if not name.startswith("fatal")]
    assert [line.split(": ")[1:3] for line in capsys.readouterr().err.splitlines()] == [
        [f"fatal{index}.jpg", "its worker died before finishing it; if memory is short, try --jobs 1"]
        for index in (3, 15, 16)
    ]
