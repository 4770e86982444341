"""Study a lesson with a tutor that adapts to you: `python -m examples.tutor [LESSON.yaml]`."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from examples.tutor.app import Tutor
from examples.tutor.lesson import load_lesson

DEFAULT_LESSON = Path(__file__).with_name("fractions.yaml")


def main() -> None:
    parser = ArgumentParser("python -m examples.tutor", description="Study a lesson with a tutor that adapts to you.")
    parser.add_argument(
        "lesson", nargs="?", type=Path, default=DEFAULT_LESSON, help="a YAML file; by default, fractions"
    )
    parser.add_argument("--hub", metavar="URL", help="by default HCI_URL, or ws://127.0.0.1:8765/ws")
    options = parser.parse_args()
    warnings: list[str] = []
    try:
        app = Tutor(load_lesson(options.lesson, warnings.append), options.hub)
    except (ValueError, OSError) as error:
        sys.exit(f"tutor: {error}")
    for warning in warnings:  # on stderr too, where it remains after the screen closes
        print(f"tutor: {warning}", file=sys.stderr)
        app.call_later(app.notify, warning, title="Check the lesson file", severity="warning", timeout=20, markup=False)
    app.run()
    sys.exit(app.return_code)


if __name__ == "__main__":
    main()
