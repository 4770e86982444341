"""Every speed figure beside its target, in one run of some minutes on a quiet machine.

    python -m benchmarks [--mediapipe PYTHON] [--fer PYTHON]

Each benchmark also runs by itself. This omits `soak`, and those that measure no speed, such as `accuracy`.
"""

import subprocess
import sys

TOPICS = [
    "recognizer",
    "hub",
    "sessions",
    "analyze",
    "events",
    "seen",
    "behaviors",
    "proxy",
    "dashboard",
    "training",
    "mqtt",
]


def main() -> None:
    failed = []
    for topic in TOPICS:
        print(f"\n== {topic}", flush=True)
        options = sys.argv[1:] if topic == "recognizer" else []
        if subprocess.run([sys.executable, "-m", f"benchmarks.{topic}", *options], check=False).returncode:
            failed.append(topic)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
