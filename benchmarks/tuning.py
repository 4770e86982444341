"""`hci tune` with 100 settings on an hour of recording at 30 frames a second: python -m benchmarks.tuning

The recording is simulated: a scripted person whose cues carry random noise, so that they cross thresholds often.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from recognizer.script import play_script

TARGET_S = 20
ONE_MINUTE_SCRIPT = "neutral 15, upset=0.5 2, blink, neutral 8, sad 8, unsure 1, happy 12, upset=0.3 8, absent 6, "
BEHAVIOR = """
states: [working, needs_help, away]
transitions:
  - {from: working, to: needs_help, when: {cue: upset, for: 3}, cooldown: 20, do: offer_hint}
  - {from: needs_help, to: working, when: {any: [{gesture: nod}, {after: 10}]}}
  - {from: "*", to: away, when: {absent: true, for: 3}}
  - {from: away, to: working, when: {present: true}}
  - {from: "*", when: {emotion: happy, share: 50%, window: 15}, do: go_faster}
"""


def write_recording(path: Path, noise_correlation: float) -> None:
    """Write an hour of messages. Each cue gets noise of standard deviation 0.1, as an AR(1) process over frames."""
    generator, noise = random.Random(0), 0.0
    with path.open("w", encoding="utf-8") as file:
        for message in play_script(ONE_MINUTE_SCRIPT * 60):
            if message.type == "reading":
                noise = noise_correlation * noise + generator.gauss(0, 0.1) * (1 - noise_correlation**2) ** 0.5
                message.cues = {name: round(min(1, max(0, value + noise)), 3) for name, value in message.cues.items()}
            file.write(message.model_dump_json(exclude={"source"}) + "\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        behavior, recording, labels = (Path(directory, name) for name in ("tutor.yaml", "hour.jsonl", "labels.csv"))
        behavior.write_text(BEHAVIOR, encoding="utf-8")
        rows = "".join(f"hour.jsonl,{minute}:25,{minute}:34,offer_hint\n" for minute in range(60))
        labels.write_text(f"file,start,end,action\n{rows}", encoding="utf-8")
        for description, correlation in (("smoothed noise", 0.9), ("independent noise in every frame", 0.0)):
            write_recording(recording, correlation)
            command = [sys.executable, "-m", "hci", "tune", str(behavior), str(recording), "--labels", str(labels)]
            start, start_cpu = time.perf_counter(), sum(psutil.Process().cpu_times()[2:4])
            subprocess.run(command, check=True, capture_output=True)
            seconds, cpu_seconds = time.perf_counter() - start, sum(psutil.Process().cpu_times()[2:4]) - start_cpu
            print(f"hci tune, {description}: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU (target {TARGET_S} s)")


if __name__ == "__main__":
    main()
