"""Custom cues on RAVDESS, trained on one actor's first sentence and tested on their second, and on other actors.

    python -m benchmarks.custom_cues [--data DIRECTORY] [--actors NUMBER…] [--model DIRECTORY]

A clip is correct if its own cue, and no other, is active in over half of its readings.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from hci.enrollment.capture import read_example
from hci.enrollment.labeled_files import find_emotion_files
from recognizer import EMOTIONS, Recognizer, Settings
from recognizer.custom_cues.fitting import MIN_SEPARATION, CueExample, cross_validate_cues, fit_custom_cues
from recognizer.messages import Reading
from recognizer.sources import Frame, open_file
from recognizer.vocabulary import CUE_THRESHOLD

CUE_SETS: dict[str, list[str]] = {
    "six cues": [name for name in EMOTIONS if name != "neutral"],
    "two cues": ["angry", "sad"],
}
DEMO_CLIP = Path(__file__).resolve().parents[1] / "hci/demo/clip.mp4"


def read_frames(path: Path) -> list[Frame]:
    with open_file(str(path)) as source:
        return list(source)


def detect_cues(recognizer: Recognizer, frames: list[Frame], names: list[str]) -> set[str]:
    recognizer.reset()
    readings = [m for frame in frames for m in recognizer.process(frame.image, frame.t) if isinstance(m, Reading)]
    return {name for name in names if 2 * sum(r.cues.get(name, 0) >= CUE_THRESHOLD for r in readings) > len(readings)}


def measure_cpu_overhead(model: str, path: Path) -> float:
    """Return the relative increase in CPU time. The two recognizers alternate, so that load affects both equally."""
    frames, recognizers = (
        read_frames(DEMO_CLIP)[:150],
        [Recognizer(model, settings=Settings(custom_cues=p)) for p in (None, path)],
    )
    seconds = np.zeros((10, 2))
    for repetition in range(len(seconds)):
        for index, recognizer in enumerate(recognizers):
            started = time.process_time()
            detect_cues(recognizer, frames, [])
            seconds[repetition, index] = time.process_time() - started
    without_cues, with_cues = seconds.min(0)
    return float(with_cues / without_cues - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/ravdess")
    parser.add_argument("--actors", type=int, nargs="+", default=range(15, 19))
    parser.add_argument("--model", default="auto")
    options, results = parser.parse_args(), defaultdict[str, list[bool]](list)
    files = {actor: find_emotion_files(options.data / f"Actor_{actor:02}", lambda _: None) for actor in options.actors}
    test_clips = {
        actor: [(label, read_frames(path)) for path, label in labels.items() if path.stem.split("-")[4] == "02"]
        for actor, labels in files.items()
    }
    with tempfile.TemporaryDirectory() as directory:
        cue_path = Path(directory, "cues.json")
        for index, actor in enumerate(options.actors):
            recognizer, other_actor = Recognizer(options.model), options.actors[index - 1]
            examples = [
                CueExample(label, None, read_example(path, recognizer, print))
                for path, label in files[actor].items()
                if path.stem.split("-")[4] == "01"
            ]
            for title, names in reversed(CUE_SETS.items()):
                cue_file, (validations, _) = fit_custom_cues(examples, names), cross_validate_cues(examples, names)
                results[f"{title}: cues refused"] += [result.separation < MIN_SEPARATION for result in validations]
                for condition, fingerprint, tested_actor in (
                    ("another actor", cue_file.fingerprint, other_actor),
                    ("same actor, by the classifier for other weights", "", actor),
                    ("same actor", cue_file.fingerprint, actor),
                ):
                    cue_path.write_text(cue_file.model_copy(update={"fingerprint": fingerprint}).model_dump_json())
                    recognizer = Recognizer(options.model, settings=Settings(custom_cues=cue_path))
                    for label, frames in test_clips[tested_actor]:
                        detected = detect_cues(recognizer, frames, names)
                        if label in (*names, "neutral"):
                            results[f"{title}, {condition}: correct"].append(detected == {label} - {"neutral"})
                        if label not in names:
                            kind = "neutral" if label == "neutral" else "untrained"
                            results[f"{title}, {condition}: {kind} clips with a cue"].append(bool(detected))
        for name, values in sorted(results.items()):
            print(f"{name}: {sum(values)} of {len(values)}, {np.mean(values):.1%}")
        print("Targets for the same actor: 90% correct, and no neutral clip with a cue.")
        print(f"CPU added by six cues: {measure_cpu_overhead(options.model, cue_path):.1%} (target 3%)")


if __name__ == "__main__":
    main()
