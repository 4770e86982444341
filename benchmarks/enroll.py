"""Clip accuracy on RAVDESS actors 15 to 18, enrolled on their first sentence and tested on their second.

    python -m benchmarks.enroll [--data DIRECTORY] [--expressions EMOTION...] [--profiles DIRECTORY]

It also times a frame with and without a profile, and counts how often a resting face changes its emotion. Each
profile is then shown calm strangers for three seconds: London's even-numbered subjects, and the other three actors.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from hci.enrollment.capture import read_examples
from hci.enrollment.labeled_files import find_emotion_files
from recognizer import Recognizer, Settings
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.messages import EmotionChanged, Reading
from recognizer.pipeline import PROFILE_MISMATCH_WARNING
from recognizer.profiles.fitting import fit_profile
from recognizer.sources import Frame, open_file
from recognizer.training.evaluation.synthetic_video import add_sensor_noise, embed_in_frame

ACTORS, TARGET = range(15, 19), 0.8
MODELS = ("auto", "face", "seen")


@dataclass
class ClipStatistics:
    clip_count: int = 0
    correct_count: int = 0
    frame_count: int = 0
    cpu_seconds: float = 0.0
    neutral_count: int = 0
    neutral_error_count: int = 0
    neutral_change_count: int = 0

    def add_clip(self, recognizer: Recognizer, frames: list[Frame], label: Emotion) -> None:
        recognizer.reset()
        started = time.process_time()
        messages = [message for frame in frames for message in recognizer.process(frame.image, frame.t)]
        self.cpu_seconds += time.process_time() - started
        readings = [message for message in messages if isinstance(message, Reading) and message.primary]
        sums = Counter[Emotion]()
        for reading in readings:
            sums.update(reading.scores or {})
        self.clip_count, self.frame_count = self.clip_count + 1, self.frame_count + len(frames)
        self.correct_count += bool(sums) and sums.most_common(1)[0][0] == label
        if label == "neutral":
            self.neutral_count += len(readings)
            self.neutral_error_count += sum(reading.emotion not in (None, "neutral") for reading in readings)
            self.neutral_change_count += sum(isinstance(m, EmotionChanged) and m.previous is not None for m in messages)


def generate_impostor_clips(data: Path, actor: int) -> Iterator[list[Frame]]:
    for path in sorted(data.parent.glob("london/*[02468]_neutral.jpg")):
        with open_file(str(path)) as photo:
            yield list(add_sensor_noise([embed_in_frame(next(iter(photo)).image)] * 15, fps=5))
    for path in sorted(path for other in ACTORS if other != actor for path in data.glob(f"*/*-01-01-*-{other}.mp4")):
        if path.stem.split("-")[2] == "01":
            with open_file(str(path)) as clip:
                yield list(clip)


def evaluate_impostors(clips: Iterable[list[Frame]], profile: Path, counts: Counter[str]) -> None:
    recognizers = {"without a profile": Recognizer(), "with another's": Recognizer(settings=Settings(profile=profile))}
    for frames in clips:
        counts["shown"] += 1
        for name, recognizer in recognizers.items():
            recognizer.reset()
            messages = [message for frame in frames for message in recognizer.process(frame.image, frame.t)]
            emotions = Counter(message.emotion for message in messages if isinstance(message, Reading))
            counts[f"neutral {name}"] += emotions["neutral"] > emotions.total() / 2
            counts["set aside to the end"] += PROFILE_MISMATCH_WARNING in recognizer.warnings


def enroll_actor(files: dict[Path, Emotion], enrolled_emotions: list[str], profile: Path) -> None:
    """Write a profile, for both networks, of the clips of the first sentence."""
    selected = {path: label for path, label in files.items() if label in enrolled_emotions and _is_first_sentence(path)}
    examples = read_examples(selected, recognizer := Recognizer(), print)
    profile.write_text(fit_profile(examples, recognizer.model_signatures).model_dump_json(), encoding="utf-8")


def _is_first_sentence(path: Path) -> bool:
    return path.stem.split("-")[4] == "01"


def evaluate_actor(
    files: dict[Path, Emotion], profile: Path, statistics: dict[tuple[str, bool], ClipStatistics]
) -> None:
    """Test every model on the clips of the second sentence, with and without the profile."""
    recognizers = {
        key: Recognizer(key[0], settings=Settings(profile=profile if key[1] else None)) for key in statistics
    }
    for path in filterfalse(_is_first_sentence, files):
        with open_file(str(path)) as source:
            frames = list(source)
        for key, entry in statistics.items():
            entry.add_clip(recognizers[key], frames, files[path])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/ravdess")
    parser.add_argument("--expressions", nargs="+", choices=EMOTIONS, default=EMOTIONS, help="enroll only these")
    parser.add_argument(
        "--profiles", type=Path, help="test 15.json to 18.json from here, as an earlier release wrote them"
    )
    options = parser.parse_args()
    data, enrolled_emotions = options.data, ["neutral", *options.expressions]
    statistics = {(model, personal): ClipStatistics() for model in MODELS for personal in (True, False)}
    impostor_counts = Counter[str]()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for actor in ACTORS:
            files = find_emotion_files(data / f"Actor_{actor:02}", lambda _: None)
            profile = Path(options.profiles or temporary_directory, f"{actor}.json")
            if not options.profiles:
                enroll_actor(files, enrolled_emotions, profile)
            evaluate_actor(files, profile, statistics)
            evaluate_impostors(generate_impostor_clips(data, actor), profile, impostor_counts)
    for (model, personal), entry in statistics.items():
        target = f" (target {TARGET:.0%})" if personal and model == "auto" and len(set(enrolled_emotions)) == 7 else ""
        print(
            f"{model}, {'enrolled' if personal else 'no profile'}: {entry.correct_count / entry.clip_count:.1%} of "
            f"{entry.clip_count} clips{target}; {1000 * entry.cpu_seconds / entry.frame_count:.2f} ms a frame; "
            f"at rest, {entry.neutral_error_count} of {entry.neutral_count} readings named another emotion, "
            f"with {entry.neutral_change_count} changes"
        )
    print(
        "calm strangers:",
        ", ".join(f"{count} {name}" for name, count in impostor_counts.items()),
        "(target 90% neutral)",
    )


if __name__ == "__main__":
    main()
