"""The parts of the accuracy benchmark that measure cues, head pose and lighting."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property

import numpy as np

from benchmarks._held_out import HeldOut, show
from benchmarks._steadiness import announced
from recognizer import Recognizer
from recognizer.arrays import Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.emotions import NEGATIVE
from recognizer.geometry import CropTransform, to_grayscale
from recognizer.messages import Gesture, Reading, RecognizerMessage
from recognizer.sources import Frame
from recognizer.training.datasets.base import Item
from recognizer.training.datasets.blendshape_labels import MotionLabels
from recognizer.training.evaluation import cue_metrics, synthetic_video
from recognizer.training.evaluation.cue_metrics import PhotoResult, compute_correlations, read_photo, read_photos
from recognizer.training.evaluation.formatting import format_percent, table
from recognizer.training.evaluation.metrics import mean
from recognizer.training.evaluation.synthetic_video import Axis, HeadMotion, HeadRenderer
from recognizer.vocabulary import CUE_THRESHOLD

CORRELATION_TARGETS = {"smile": 0.95, "frown": 0.85, "brow_raise": 0.85, "eyes_closed": 0.87, "mouth_open": 0.75}
LIGHTINGS: dict[str, Callable[[Image, CropTransform, int], Image]] = {
    "good light": lambda image, face, side: image,
    "15% of it": lambda image, face, side: synthetic_video.scale_brightness(image, 0.15),
    "half the face at 15%": lambda image, face, side: synthetic_video.simulate_side_light(image, face, 0.15, side),
    "a fifth, before a window": lambda image, face, side: synthetic_video.simulate_backlight(image, face, 0.2),
}
POSTURE_CHANGES = [(12, 0), (6, 0), (0, -6), (0, -12), (0, 12), (-12, 0)]
"""Pitches in degrees, before and after."""
SILENT_AMPLITUDES: dict[Axis, float] = {"yaw": 25, "pitch": 10}


def is_cue_active(reading: Reading | None, cue: str) -> bool:
    return reading is not None and reading.cues.get(cue, 0) >= CUE_THRESHOLD


def is_mostly_upset(readings: list[Reading]) -> bool:
    return 2 * sum(is_cue_active(reading, "upset") for reading in readings) >= len(readings) > 0


def is_negative(reading: Reading | None) -> bool:
    return reading is not None and (reading.emotion in NEGATIVE or is_cue_active(reading, "upset"))


def filter_readings(messages: Iterable[RecognizerMessage], start_time: float = 0) -> list[Reading]:
    return [m for m in messages if isinstance(m, Reading) and m.primary and m.t >= start_time]


def gestures(messages: Iterable[RecognizerMessage], *names: str) -> list[Gesture]:
    return [message for message in messages if isinstance(message, Gesture) and message.name in names]


def show_rate(name: str, outcomes: Iterable[bool], target: str = "") -> None:
    outcomes = list(outcomes)
    show(f"{name}, of {len(outcomes)}", format_percent(mean(outcomes)), target)


class CueBenchmark(HeldOut):
    """Each `report_` method is a part that the command line can name."""

    @cached_property
    def recognizer(self) -> Recognizer:
        return Recognizer(self.main)

    def process_clip(self, frames: Iterable[Frame], calibrate: bool = False) -> list[RecognizerMessage]:
        """Return the messages for a clip. With `calibrate`, calibration starts after its first frame."""
        self.recognizer.reset()
        messages = []
        for index, frame in enumerate(frames):
            messages += self.recognizer.process(frame.image, frame.t)
            if calibrate and index == 0:
                self.recognizer.calibrate()
        return messages

    def is_active_at_end(self, cue: str, renderer: HeadRenderer, *keyframes: tuple[float, float]) -> bool:
        """Render (time, angle) `keyframes` at 10 frames a second, and return whether `cue` ends up active."""
        times, angles = zip(*keyframes, strict=True)
        images = map(cache(renderer), np.interp(np.arange(0, times[-1], 0.1), times, angles).tolist())
        return any(
            is_cue_active(reading, cue)
            for reading in filter_readings(self.process_clip(synthetic_video.add_sensor_noise(images, 10)))[-1:]
        )

    @cached_property
    def fairface(self) -> list[PhotoResult]:
        return list(read_photos(self.recognizer, self.items["fairface"]))

    @cached_property
    def talks(self) -> list[Item]:
        return [Item(path.stem, "test", None, path) for path in sorted(self.data.glob("talk/*.mp4"))]

    def report_down(self) -> None:
        photos = [
            (int(item.groups["tilt"]), abs(int(item.groups["pan"])), reading)
            for item, reading, _ in read_photos(self.recognizer, self.items["pointing04"])
        ]
        for name, max_pan in (("within 30° of pan", 30), ("at any pan", 90)):
            lowered = [reading for tilt, pan, reading in photos if tilt in (-30, -60) and pan <= max_pan]
            show_rate(f"Calm faces looking down read as negative or upset, {name}", map(is_negative, lowered), "3%")
            show_rate("  with eyes_closed", (is_cue_active(reading, "eyes_closed") for reading in lowered))
        unsure = (not (reading and reading.emotion) for tilt, pan, reading in photos if pan <= 30 and -60 <= tilt <= 30)
        show_rate("  unsure or not found, within 30° of pan, tilt -60 to 30", unsure, "5%")
        pitches = [(r.head.pitch, tilt) for tilt, pan, r in photos if max(pan, abs(tilt)) <= 30 and r and r.head]
        correlation = cue_metrics.compute_correlation(pitches)
        show(f"Pitch against tilt, both within 30°, correlation over {len(pitches)}", f"{correlation:.3f}", "0.85")
        lowered = [photo.reading for photo in self.fairface if photo.motion and photo.motion["pitch"] < -15]
        show_rate("FairFace photos pitched 15° down or more, negative or upset", map(is_negative, lowered))
        subsets: dict[str, list[Reading | None]] = {
            "facing the camera, within 15°": [r for tilt, pan, r in photos if abs(tilt) <= 15 and pan <= 15],
            "at a pan of 60° or more": [r for tilt, pan, r in photos if pan >= 60 and r],
            "at a tilt of -60°": [r for tilt, pan, r in photos if tilt == -60 and r],
        }
        for name, readings in subsets.items():
            show_rate(f"Attention, {name}", (is_cue_active(reading, "attention") for reading in readings))

    def report_posture(self) -> None:
        """Measure cues under simulated head movement, and a frown that is morphed in slowly."""
        renderers = list(synthetic_video.build_pointing_puppets(self.items["pointing04"]))
        false_frowns = [
            self.is_active_at_end("frown", axes["pitch"], (0, before), (4, before), (5, after), (20, after))
            for axes in renderers
            for before, after in POSTURE_CHANGES
        ]
        show_rate("Frown 15 s after a change of posture", false_frowns, "0%")
        motions = [
            HeadMotion("silent", axis, [angle, -angle, angle, -angle, 0], [stroke_s] * 5)
            for axis, angle in SILENT_AMPLITUDES.items()
            for stroke_s in (0.3, 0.6, 1)
        ]
        clips = (motion.render_frames(axes[motion.axis], 15) for axes in renderers for motion in motions)
        talking = (
            any(is_cue_active(reading, "talking") for reading in filter_readings(self.process_clip(clip)))
            for clip in clips
        )
        show_rate("Talking during silent head movement", talking, "0%")
        off_axis = [
            to_grayscale(next(item.frames()).image)
            for item in self.items["pointing04"]
            if (int(item.groups["tilt"]), abs(int(item.groups["pan"])))
            in ((0, 45), (60, 0))  # about 30° of real rotation
        ]
        for calibrate in (False, True):
            ends = (
                self.process_clip(synthetic_video.render_still_video((image, 3.5)), calibrate) for image in off_axis
            )
            attention = (is_cue_active(filter_readings(messages)[-1], "attention") for messages in ends)
            show_rate(f"Attention with the camera 30° aside or below, {calibrate=}", attention)
        self._measure_slow_frowns()

    def _measure_slow_frowns(self) -> None:
        middle_images: dict[str, dict[str | None, Image]] = defaultdict(dict)
        for clip in self.tests["crema_d"]:
            if clip.label in ("neutral", "angry") and clip.label not in (images := middle_images[clip.groups["actor"]]):
                frames = list(clip.frames())
                images[clip.label] = to_grayscale(frames[len(frames) // 2].image)
        morphs = [
            synthetic_video.create_morph_renderer({0: images["neutral"], 1: images["angry"]})
            for images in middle_images.values()
        ]
        for cue in ("frown", "upset"):
            clear = [morph for morph in morphs if self.is_active_at_end(cue, morph, (0, 0), (4, 0), (5, 1), (9, 1))]
            slow = (self.is_active_at_end(cue, morph, (0, 0), (4, 0), (64, 1), (68, 1)) for morph in clear)
            show_rate(f"{cue} after growing for a minute, where it is active if reached at once", slow)

    def report_upset(self) -> None:
        """A clip counts if `upset` is active in at least half of its readings."""
        for dataset, targets in (("crema_d", ("65%", "5%")), ("ravdess", ("", ""))):
            outcomes = defaultdict[str, list[bool]](list)
            for neutral, clip in cue_metrics.pair_with_neutral_clips(self.items[dataset]):
                neutral_frames = list(neutral.frames())
                frames = list(synthetic_video.concatenate_clips(neutral_frames, clip.frames()))
                readings = filter_readings(self.process_clip(frames), frames[len(neutral_frames)].t)
                outcomes[clip.label or "calm"].append(is_mostly_upset(readings))
            for labels, target in zip((NEGATIVE, ("neutral", "happy")), targets, strict=True):
                selected = [outcome for label in labels for outcome in outcomes[label]]
                show_rate(f"Upset after a neutral clip, {dataset}: {', '.join(labels)}", selected, target)
            show(
                "  by emotion",
                "; ".join(f"{label} {format_percent(mean(outcomes[label]))}" for label in sorted(outcomes)),
            )
            clips = (clip for clip in self.items[dataset] if clip.label in NEGATIVE)
            without_baseline = (is_mostly_upset(filter_readings(self.process_clip(clip.frames()))) for clip in clips)
            show_rate("  negative clips with no neutral one before", without_baseline)

    def report_everyday(self) -> None:
        result = cue_metrics.compute_photo_rates(self.fairface)
        show(f"Upset on {result['count']} FairFace photos", format_percent(result["upset"]), "8%, and 15% over 70")
        show("FairFace faces found", format_percent(result["detected"]), "98% in the worst group")
        for attribute, groups in result["groups"].items():
            rows = [
                (group, rates["count"], format_percent(rates["detected"]), format_percent(rates["upset"]))
                for group, rates in groups.items()
            ]
            print(table([(attribute, "photos", "found", "upset"), *rows]), flush=True)

    def report_movements(self) -> None:
        datasets = {"FairFace": self.fairface}
        for name, key in (("FER2013", "fer2013"), ("RAVDESS", "ravdess")):
            datasets[name] = list(read_photos(self.recognizer, self.items[key]))
        datasets["all"] = [photo for photos in datasets.values() for photo in photos]
        columns = [compute_correlations(photos) for photos in datasets.values()]
        rows = [
            (name, *(f"{column[name]:.3f}" for column in columns), CORRELATION_TARGETS.get(name, ""))
            for name in cue_metrics.CORRELATED_SIGNALS
        ]
        print(table([("Correlation with face_motion, each frame a photo", *datasets, "target"), *rows]), flush=True)

    def report_talk(self) -> None:
        labels = MotionLabels([self.data / "face_motion/clips.npz"])
        blink_counts, talking_by_clip = [], []
        for clip in self.talks:
            frames, clip_labels = list(clip.frames()), labels.of(clip.name)
            assert clip_labels, f"face_motion/clips.npz has no labels for {clip.name}"
            times, messages = [frame.t for frame in frames], self.process_clip(frames)
            labeled_times = cue_metrics.find_labeled_blinks(clip_labels[0], times)
            blink_counts.append(cue_metrics.match_blinks([m.t for m in gestures(messages, "blink")], labeled_times))
            start, end = cue_metrics.find_labeled_speech(clip_labels[0], times)
            talking_by_clip.append(
                [is_cue_active(r, "talking") for r in filter_readings(messages, start) if r.t <= end]
            )
        counts = "{}; {}; {}".format(*np.sum(blink_counts, 0))
        show("Blinks in talk/: found; missed; false", counts, "nine in ten; none false")
        show_rate("Clips in talk/ with talking", map(any, talking_by_clip))
        show_rate("  readings during their speech", (talking for clip in talking_by_clip for talking in clip))
        stills = [
            self.process_clip(synthetic_video.render_still_video((image, 4)))
            for image in [*self.portraits.values(), *self.actors]
        ]
        talking_count = sum(any(is_cue_active(r, "talking") for r in filter_readings(messages)) for messages in stills)
        gesture_count = sum(any(isinstance(message, Gesture) for message in messages) for messages in stills)
        show(f"Of {len(stills)} still, noisy faces: talking; any gesture", f"{talking_count}; {gesture_count}", "none")

    def report_gestures(self) -> None:
        detector, correct, totals = FaceDetector(), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        portraits = list(self.portraits.values())[::9]
        renderers_by_source = {
            "Pointing'04": list(synthetic_video.build_pointing_puppets(self.items["pointing04"])),
            "warped portraits": [synthetic_video.build_portrait_puppets(image, detector) for image in portraits],
        }
        for source, renderers in renderers_by_source.items():
            for person_index, axes in enumerate(renderers):
                for motion_index, motion in enumerate(synthetic_video.generate_head_motions()):
                    fps = (10, 15, 24, 30)[(person_index + motion_index) % 4]
                    reported = gestures(self.process_clip(motion.render_frames(axes[motion.axis], fps)), "nod", "shake")
                    for key in ((motion.kind, source), (f"all, at {fps} frames a second", source)):
                        totals[key] += 1
                        correct[key] += [gesture.name for gesture in reported] == motion.gestures
        rows = [
            (kind, *(f"{correct[kind, source]} of {totals[kind, source]}" for source in renderers_by_source))
            for kind in sorted({kind for kind, _ in totals})
        ]
        print(table([("Simulated head movements with exactly the expected gestures", *renderers_by_source), *rows]))
        false_count = sum(len(gestures(self.process_clip(clip.frames()), "nod", "shake")) for clip in self.talks)
        show("Nods and shakes in talk/", str(false_count), "none")

    def report_neutral(self) -> None:
        for dataset, label, target in (
            ("crema_d", "neutral", ""),
            ("ravdess", "neutral", "25%"),
            ("ravdess", None, ""),
        ):
            has_emotion = (
                any(change.emotion not in (None, "neutral") for change in announced(self.recognizer, clip.frames()))
                for clip in self.items[dataset]
                if clip.label == label
            )
            show_rate(f"{dataset}: {label or 'calm'} clips that announce an emotion", has_emotion, target)

    def report_light(self) -> None:
        items, detector = self.tests["london"], FaceDetector()
        images = [next(item.frames()).image for item in items]
        faces = [max(detector.find(image), key=lambda face: face.size).pose for image in images]
        is_black = np.array([item.groups["ethnicity"] == "black" for item in items])
        rows = []
        for name, apply_lighting in LIGHTINGS.items():
            readings = [
                read_photo(self.recognizer, apply_lighting(images[index], face, (-1) ** (index // 2)))
                for index, face in enumerate(faces)
            ]
            correct = np.array([bool(r and r.emotion == item.label) for r, item in zip(readings, items, strict=True)])
            accuracies = (format_percent(mean(subset)) for subset in (correct, correct[is_black], correct[~is_black]))
            rows.append((name, *accuracies, sum(reading is None or reading.scores is None for reading in readings)))
        header = "London, accuracy of the label", f"all {len(items)}", f"{is_black.sum()} black", "others", "not read"
        print(table([header, *rows]), "Targets: 95%, 92% and 92% in the first three.", sep="\n", flush=True)

    def report_upside_down(self) -> None:
        for name, quarter_turns in (("upside down", 2), ("on their side", 1)):
            label_count = hint_count = 0
            for image in self.portraits.values():
                reading = read_photo(self.recognizer, np.rot90(image, quarter_turns))
                label_count += bool(reading and reading.emotion)
                hint_count += any(f"--rotate {90 * quarter_turns}" in warning for warning in self.recognizer.warnings)
            title = f"Of {len(self.portraits)} portraits {name}: with an emotion; with the correct hint"
            show(title, f"{label_count}; {hint_count}")
