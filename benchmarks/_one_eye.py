"""The accuracy benchmark's parts on SEEN alone, in a whole face and close up."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from benchmarks._cues import CueBenchmark, gestures, is_cue_active
from benchmarks._held_out import show
from recognizer import Recognizer
from recognizer.arrays import Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.face.sighting import Face
from recognizer.geometry import CropTransform
from recognizer.messages import Reading
from recognizer.sources import Frame
from recognizer.training.datasets.base import MOTION, Item
from recognizer.training.datasets.blendshape_labels import MotionLabels
from recognizer.training.evaluation import cue_metrics
from recognizer.training.evaluation.cue_metrics import compute_correlations, read_photo, read_photos
from recognizer.training.evaluation.formatting import format_percent, table
from recognizer.training.evaluation.metrics import mean
from recognizer.training.evaluation.synthetic_video import pad_crop, simulate_closeup

EYE_TARGETS = {"frown": 0.8, "brow_raise": "", "eyes_closed": 0.85}
MAX_OPEN_LABEL, MIN_CLOSED_LABEL = 0.25, 0.55
"""The `eyes_closed` label below which an eye counts as open, and above which it counts as closed."""


def _has_emotion(reading: Reading | None) -> bool:
    return reading is not None and reading.emotion not in (None, "neutral")


def _get_middle_frame(item: Item) -> Image:
    frames = list(item.frames())
    return frames[len(frames) // 2].image


class OneEyeBenchmark(CueBenchmark):
    @cached_property
    def eye_recognizer(self) -> Recognizer:
        return Recognizer(self.models[0] if self.models else "seen")

    def _simulate_closeup_clip(self, item: Item, detector: FaceDetector) -> Iterator[Frame]:
        """Yield close-ups of the eye on the image's left, as from a head-mounted camera."""
        faces: list[Face] = []
        for frame in item.frames():
            faces = [face for old in faces[:1] if (face := detector.follow(frame.image, old))] or detector.find(
                frame.image
            )
            if faces:
                yield Frame(simulate_closeup(frame.image, faces[0].eye), frame.t)

    def report_eye_calm(self) -> None:
        """The middle frames of RAVDESS's strong clips substitute for posed stills of all emotions."""
        ravdess, london = self.items["ravdess"], self.tests["london"]
        frontal = [
            i for i in self.items["pointing04"] if max(abs(int(i.groups[axis])) for axis in ("tilt", "pan")) <= 30
        ]
        calm = {
            "London, neutral": [item for item in london if item.label == "neutral"],
            "Pointing'04, within 30°": frontal,
            "RAVDESS, neutral": [item for item in ravdess if item.label == "neutral"],
        }
        posed = {
            "London, smiling": [item for item in london if item.label == "happy"],
            "RAVDESS, strong": [item for item in ravdess if item.label and item.name.split("-")[3] == "02"],
        }
        for name, items in calm.items():
            readings = [read_photo(self.eye_recognizer, _get_middle_frame(item)) for item in items]
            rates = (
                format_percent(mean(map(_has_emotion, readings))),
                format_percent(mean(is_cue_active(each, "upset") for each in readings)),
            )
            show(f"One eye, calm faces given an emotion; upset: {name}, {len(items)}", "; ".join(rates), "10%")
        for name, items in posed.items():
            is_correct = [
                (r := read_photo(self.eye_recognizer, _get_middle_frame(item))) is not None and r.emotion == item.label
                for item in items
            ]
            show(f"One eye, expressions named correctly: {name}, {len(items)}", format_percent(mean(is_correct)), "55%")

    def report_eye_movements(self) -> None:
        names = {"FairFace": "fairface", "FER2013": "fer2013", "RAVDESS": "ravdess"}
        sets = [list(read_photos(self.eye_recognizer, self.items[key])) for key in names.values()]
        results = [compute_correlations(photos) for photos in (*sets, [photo for photos in sets for photo in photos])]
        rows = [(name, *(f"{each[name]:.3f}" for each in results), target) for name, target in EYE_TARGETS.items()]
        print(table([("One eye, correlation with face_motion", *names, "all", "target"), *rows]), flush=True)

    def report_eye_close_up(self) -> None:
        """Each eye is framed at random: off centre, nearer or further, and mirrored half of the time."""
        detector, rng, rows = FaceDetector(closeups=False), np.random.default_rng(0), []
        for name in ("ravdess", "fairface"):
            found = {True: list[bool](), False: list[bool]()}
            for item, motion in ((item, item.motion) for item in self.items[name] if item.motion is not None):
                for frame, closure in zip(item.frames(), motion[:, MOTION.index("eyes_closed")], strict=False):
                    image = pad_crop(frame.image) if item.is_tight_crop else frame.image
                    is_sampled = closure > MIN_CLOSED_LABEL or (closure < MAX_OPEN_LABEL and rng.random() < 0.2)
                    for center, axis in (face.eye for face in (detector.find(image)[:1] if is_sampled else ())):
                        transform = CropTransform(
                            center + axis * complex(*rng.normal(0, 0.08, 2)), axis * rng.uniform(0.7, 1.4)
                        )
                        closeup = simulate_closeup(image, transform)[:, :: rng.choice([1, -1])]
                        found[bool(closure > MIN_CLOSED_LABEL)].append(bool(read_photo(self.eye_recognizer, closeup)))
            rows.append(
                (
                    name,
                    *(
                        f"{format_percent(mean(found[is_closed]))} of {len(found[is_closed])}"
                        for is_closed in (False, True)
                    ),
                )
            )
        print(table([("Close-up eyes found", "open", "shut"), *rows]), "Target: the same for both.", sep="\n")

    def report_eye_blinks(self) -> None:
        detector = FaceDetector(closeups=False)
        labels = MotionLabels([self.data / "face_motion/clips.npz"])
        for name, get_frames in (
            ("close up", lambda clip: self._simulate_closeup_clip(clip, detector)),
            ("in a face", Item.frames),
        ):
            counts = []
            for clip in self.talks:
                self.eye_recognizer.reset()
                messages = [
                    message
                    for frame in get_frames(clip)
                    for message in self.eye_recognizer.process(frame.image, frame.t)
                ]
                clip_labels = labels.of(clip.name)
                assert clip_labels, f"face_motion/clips.npz lacks {clip.name}"
                blink_times = cue_metrics.find_labeled_blinks(clip_labels[0], [frame.t for frame in clip.frames()])
                counts.append(
                    cue_metrics.match_blinks([gesture.t for gesture in gestures(messages, "blink")], blink_times)
                )
            show(f"Blinks in talk/, one eye {name}: caught; missed; false", "{}; {}; {}".format(*np.sum(counts, 0)))
