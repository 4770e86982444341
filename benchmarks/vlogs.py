"""Id switches, consent, gestures and cues on real footage of people talking to a camera, as rates per hour.

    python -m benchmarks.vlogs [--model PATH] [--split debug|test|all] [--no-consent] [--verbose]

Nearly everyone in these clips is calm and talks throughout, so each nod, shake and lasting cue counts as a false alarm.
Debug on the `debug` split (names that start with a digit or A to L), and report on `test`. The clips have no blink
labels: `--blinks` takes a CSV file with the columns `file` and `count`.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from recognizer import Recognizer, Settings
from recognizer.messages import Gesture, Reading, RecognizerMessage
from recognizer.sources import open_source
from recognizer.vocabulary import CUE_THRESHOLD

DEFAULT_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data" / "vlogs"
CUT_TOLERANCE_S = 1.5
"""A new id this close to a listed jump cut is not an error."""


@dataclass(frozen=True)
class ClipResult:
    name: str
    duration_s: float
    events: dict[str, list[float]]
    """The time of each event of the primary person, by its kind."""
    kept_consent: bool | None
    """None if the clip has a cut, or consent was not measured."""


def list_clips(directory: Path, split: str = "all") -> list[Path]:
    paths = sorted(directory.glob("*.mp4"))
    return [path for path in paths if split == "all" or (path.name[0] <= "L") == (split == "debug")]


def load_cut_times(directory: Path) -> dict[str, list[float]]:
    cut_times = defaultdict(list)
    with (directory / "cuts.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            cut_times[row["file"]].append(float(row["t"]))
    return cut_times


def find_lasting_cues(readings: Sequence[Reading], cue: str, min_duration_s: float) -> Iterator[float]:
    """Yield the start of each run in which `cue` stays at or above its threshold for `min_duration_s`."""
    for is_active, group in groupby(readings, lambda reading: reading.cues.get(cue, 0) >= CUE_THRESHOLD):
        run = list(group)
        if is_active and run[-1].t - run[0].t >= min_duration_s:
            yield run[0].t


def find_events(messages: Sequence[RecognizerMessage], cut_times: Sequence[float]) -> dict[str, list[float]]:
    readings = [message for message in messages if isinstance(message, Reading) and message.primary]
    primary_ids = {reading.t: reading.person for reading in readings}
    entered_at = {message.person: message.t for message in messages if message.type == "person.entered"}
    events: dict[str, list[float]] = defaultdict(list)
    for person in {after.person for before, after in pairwise(readings) if after.person > before.person}:
        if all(abs(entered_at[person] - cut_time) > CUT_TOLERANCE_S for cut_time in cut_times):
            events["new_id"].append(entered_at[person])
    for message in messages:
        if isinstance(message, Gesture) and primary_ids.get(message.t) == message.person:
            events[message.name].append(message.t)
    events["eyes_closed"] += find_lasting_cues(readings, "eyes_closed", 1)
    events["upset"] += find_lasting_cues(readings, "upset", 3)
    return events


def measure_clip(path: Path, model: str, cut_times: Sequence[float], measure_consent: bool = True) -> ClipResult:
    """Run one clip. With `measure_consent`, the first primary person of a clip with no cut also gives consent."""
    recognizer, messages, times = Recognizer(model), list[RecognizerMessage](), []
    by_consent = Recognizer(model, settings=Settings(mode="by-consent")) if measure_consent and not cut_times else None
    has_consented = False
    with open_source(str(path)) as source:
        for frame in source:
            times.append(frame.t)
            messages += recognizer.process(frame.image, frame.t)
            if by_consent:
                by_consent.process(frame.image, frame.t)
                if not has_consented and by_consent.primary:
                    by_consent.consent(by_consent.primary)
                    has_consented = by_consent.consenting is not None
    kept_consent = by_consent.consenting is not None if by_consent else None
    return ClipResult(path.name, times[-1] - times[0], find_events(messages, cut_times), kept_consent)


def print_summary(results: Sequence[ClipResult], blink_counts: dict[str, int]) -> None:
    hours = sum(result.duration_s for result in results) / 3600
    print(f"{len(results)} clips, {hours * 60:.1f} minutes")
    for label, kinds, target in (
        ("New ids with no cut", ["new_id"], "target 8"),
        ("Nods and shakes", ["nod", "shake"], "target 40"),
        ("eyes_closed for 1 s", ["eyes_closed"], "target 25"),
        ("upset for 3 s", ["upset"], "target 4"),
        ("Blinks", ["blink"], "no target"),
        ("Winks", ["wink"], "no target"),
        ("Yawns", ["yawn"], "no target"),
    ):
        count = sum(len(result.events[kind]) for result in results for kind in kinds)
        print(f"{label}: {count}, or {count / hours:.0f} per hour ({target})")
    if kept := [result.kept_consent for result in results if result.kept_consent is not None]:
        print(f"Consent lasts: {sum(kept)} of {len(kept)} clips with no cut, {sum(kept) / len(kept):.0%} (target 92%)")
    if counts := [(len(r.events["blink"]), blink_counts[r.name]) for r in results if r.name in blink_counts]:
        error_count = sum(abs(actual - expected) for actual, expected in counts)
        print(f"Blinks missed or invented: {error_count / sum(expected for _, expected in counts):.0%} (target 5%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DEFAULT_DIRECTORY, help="the directory of clips and cuts.csv")
    parser.add_argument("--model", default="auto", help="auto, face, seen, or the path of a model or model directory")
    parser.add_argument("--split", choices=["debug", "test", "all"], default="test")
    parser.add_argument("--no-consent", action="store_true", help="skip the consent row, which doubles the run time")
    parser.add_argument("--blinks", type=Path, metavar="CSV")
    parser.add_argument("--verbose", action="store_true", help="print the time of each event")
    arguments = parser.parse_args()
    if not (paths := list_clips(arguments.data, arguments.split)):
        parser.error(f"{arguments.data} has no .mp4 clips in the split {arguments.split!r}")
    blink_rows = csv.DictReader(arguments.blinks.read_text().splitlines()) if arguments.blinks else ()
    blink_counts = {row["file"]: int(row["count"]) for row in blink_rows}
    cut_times, results = load_cut_times(arguments.data), []
    for path in paths:
        results.append(result := measure_clip(path, arguments.model, cut_times[path.name], not arguments.no_consent))
        if arguments.verbose:
            events = {kind: [round(t, 1) for t in times] for kind, times in result.events.items() if times}
            print(path.name, events, "consent ended" if result.kept_consent is False else "", flush=True)
    print_summary(results, blink_counts)


if __name__ == "__main__":
    main()
