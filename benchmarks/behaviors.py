"""Messages a second through a behaviour, and `hci replay` at the usual size and ten times it."""

import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import psutil

from behaviors import Behavior, Runner
from behaviors.definition import MAX_CONDITIONS, MAX_COUNTS, MAX_TRANSITIONS, MAX_WINDOWS
from recognizer.messages import Message
from recognizer.script import play_script

TARGET_RATE, LARGEST_TARGET_RATE = 100_000, 10_000
ONE_MINUTE_SCRIPT = "neutral 15, sad 8, unsure 1, angry 6, yawn, happy 12, neutral turned 6, absent 12, "
PLAIN = """
name: plain
states: [working, needs_help, away]
transitions:
  - {from: working, to: needs_help, when: {emotion: [angry, sad], for: 3}, cooldown: 60, do: offer_hint}
  - {from: needs_help, to: working, when: {any: [{signal: answered}, happy]}}
  - {from: "*", to: away, when: {absent: true, for: 10}}
  - {from: away, to: working, when: {absent: false}}
"""
RICH = f"""{PLAIN}
  - {{from: "*", when: {{emotion: [angry, sad], share: 60%, window: 20}}, cooldown: 120, do: suggest_break}}
  - {{from: "*", when: {{emotion: happy, confidence: 0.7, share: 50%, window: 15}}, do: go_faster}}
  - {{from: working, when: {{all: [{{facing: false}}, {{not: happy}}], for: 5, after: 10}}, do: pause}}
"""
COUNTING = f"""{PLAIN}
  - {{from: "*", when: {{gesture: yawn, times: 3, within: 5min}}, do: suggest_break}}
  - {{from: "*", when: {{cue: frown, for: 1, times: 2, within: 2min}}, do: offer_hint}}
  - {{from: "*", when: {{people: 2, for: 1}}, do: hide_answers}}
"""


def build_largest_behavior() -> Behavior:
    """Return a behaviour at the limits on transitions, conditions, windows and counts, all evaluated per message."""
    windows = [{"not": {"cue": "smile"}, "share": 0.99, "window": 60}] * MAX_WINDOWS
    counts = [{"not": {"cue": "upset"}, "for": 1, "times": 100, "within": 900}] * MAX_COUNTS
    timers = [{"not": {"cue": "frown"}, "for": 900}] * (MAX_TRANSITIONS - MAX_WINDOWS - MAX_COUNTS)
    transitions = [{"from": "a", "when": when, "do": "act"} for when in windows + counts + timers]
    assert 2 * len(transitions) == MAX_CONDITIONS
    return Behavior.parse({"name": "largest", "states": ["a"], "transitions": transitions})


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the minimum CPU time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def measure_message_rate(behavior: Behavior, messages: list[Message]) -> float:
    return len(messages) / measure_cpu_seconds(lambda: deque(map(Runner(behavior).update, messages), maxlen=0))


def time_replay(*arguments: str | Path) -> str:
    """Run the command to its end, and describe its time, its peak memory and its output."""
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "hci", "replay", *map(str, arguments)], stdout=output)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return f"{seconds:.2f} s, {peak / 1e6:.0f} MB, {len(output.readlines()):,} decisions"


def main() -> None:
    messages: list[Message] = list(play_script(ONE_MINUTE_SCRIPT * 30))
    for name, text in (
        ("4 transitions", PLAIN),
        ("7 transitions, 2 windows", RICH),
        ("7 transitions, 2 counts", COUNTING),
    ):
        message_rate = measure_message_rate(Behavior.parse(text), messages)
        print(f"Runner.update, {name}: {message_rate:,.0f} messages a second of CPU (target {TARGET_RATE:,})")
    message_rate = measure_message_rate(build_largest_behavior(), messages[:3000])
    print(
        f"Runner.update, the largest allowed: {message_rate:,.0f} (target {LARGEST_TARGET_RATE:,}; a camera gives 40)"
    )
    print(f"Behavior.parse: {measure_cpu_seconds(lambda: Behavior.parse(RICH)) * 1000:.1f} ms")
    with tempfile.TemporaryDirectory() as directory:
        behavior, recording = Path(directory, "rich.yaml"), Path(directory, "run.jsonl")
        behavior.write_text(RICH, encoding="utf-8")
        for minutes in (15, 150):
            with recording.open("w", encoding="utf-8") as file:
                file.writelines(
                    m.model_dump_json(exclude={"source"}) + "\n" for m in play_script(ONE_MINUTE_SCRIPT * minutes)
                )
            size = f"{minutes} minutes"
            print(
                f"hci replay, a file of {size} (target: linear time, flat memory): {time_replay(behavior, recording)}"
            )
            print(f"hci replay, a script of {size}: {time_replay(behavior, '--script', ONE_MINUTE_SCRIPT * minutes)}")


if __name__ == "__main__":
    main()
