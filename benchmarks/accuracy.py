"""Every accuracy and stability metric, beside its target, on people that the bundled weights were not trained on.

    python -m benchmarks.accuracy DATA [PART…] [--models MODEL…] [--split validation]

DATA holds FER2013, CREMA-D, RAVDESS, London, the scenes, FairFace, Pointing'04, face_motion/, talk/, vlogs/, and clips/
at 30 frames a second. To compare training runs, give them as `--models`, with `--split validation`.
"""

import math
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, get_args

from benchmarks._held_out import show
from benchmarks._one_eye import OneEyeBenchmark
from benchmarks._steadiness import announced, changes, delay
from recognizer import EMOTIONS, Recognizer, Settings
from recognizer.models.selection import BUNDLED_MODEL_NAMES
from recognizer.settings import Smoothing
from recognizer.training.datasets.base import Item
from recognizer.training.datasets.discovery import find_scenes
from recognizer.training.datasets.scenes import read_scenes
from recognizer.training.evaluation.blendshape_metrics import compute_blendshape_correlations
from recognizer.training.evaluation.detection_metrics import evaluate_scenes
from recognizer.training.evaluation.evaluator import Evaluator
from recognizer.training.evaluation.formatting import format_percent, table
from recognizer.training.evaluation.metrics import Figures, compute_detection_rates, compute_metrics, mean
from recognizer.training.evaluation.synthetic_video import NOISE, STOPS, render_still_video

WINDOWS = 0.15, 0.3, 0.6, 1.0, 2.0
SMILE_ONSET_S, SMILE_APEX_S = 17 / 30, 20 / 30
"""In `single_face.mp4`, when the corners of the mouth first move, and when the teeth show. Model-labelled."""


def evaluate_items(model: str, items: Iterable[Item], **options: Any) -> Figures:
    predictions = list(Evaluator(model).predict_items(items, **options))
    return compute_metrics(predictions) | compute_detection_rates(predictions)


def format_summary(result: Figures) -> str:
    accuracy, recall, error = (format_percent(result[key]) for key in ("accuracy", "mean_recall", "calibration_error"))
    return f"{accuracy}, mean recall {recall}, calibration error {error}, {result['ms_per_face']:.2f} ms a face"


def print_recalls(result: Figures) -> None:
    show("  recall", "; ".join(f"{name} {format_percent(each['recall'])}" for name, each in result["classes"].items()))


def print_groups(result: Figures) -> None:
    for kind, groups in result["groups"].items():
        show(
            f"  by {kind}", "; ".join(f"{k} {format_percent(g['accuracy'])} of {g['count']}" for k, g in groups.items())
        )


def sum_minutes(clips: Iterable[Item]) -> float:
    return sum(list(clip.frames())[-1].t for clip in clips) / 60


class AccuracyBenchmark(OneEyeBenchmark):
    def report_fer(self) -> None:
        for model in self.models or ["face"]:
            show(
                f"FER+, {model}",
                format_summary(result := evaluate_items(model, self.tests["fer2013"])),
                "85%, mean recall 78%",
            )
            print_recalls(result)

    def report_masks(self) -> None:
        for model in self.models or ["auto"]:
            result = evaluate_items(model, self.tests["fer2013"], mask=True, detect=True)
            show(f"FER+ with masks drawn on, {model}", format_summary(result), "66%")
            print_groups(result)
            show("  faces detected; of those, masks recognised", "{detected:.1%}; {called_masked:.1%}".format(**result))

    def _report_crema_d(self, model: str, target: str) -> None:
        result = evaluate_items(model, self.tests["crema_d"])
        show(f"CREMA-D, {result['count']} clips, {model}", format_summary(result), target)
        print_recalls(result)
        print_groups(result)

    def report_crema_d(self) -> None:
        for model in self.models or ["auto"]:
            self._report_crema_d(model, "62%")

    def report_crema_d_seen(self) -> None:
        for model in self.models or ["seen"]:
            self._report_crema_d(model, "48%")

    def report_blendshapes(self) -> None:
        names = {"FairFace": "fairface", "FER2013": "fer2013", "RAVDESS": "ravdess"}
        item_lists = [self.items[name] for name in names.values()]
        results = [compute_blendshape_correlations(self.main, items) for items in item_lists]
        rows = [(name, *(f"{result.get(name, math.nan):.3f}" for result in results)) for name in results[0]]
        print(table([("Blendshapes, correlation with face_motion", *names), *rows]), flush=True)
        print("Target: a mean of 0.8." if rows else "This face CNN has no blendshapes.")

    def report_vlogs(self) -> None:
        split = "test" if self.split == "test" else "debug"
        command = [sys.executable, "-m", "benchmarks.vlogs", "--model", self.main, "--split", split, "--no-consent"]
        subprocess.run([*command, "--data", str(self.data / "vlogs")], check=True)

    def report_ravdess(self) -> None:
        targets = {"auto": "52%"}
        for model in self.models or BUNDLED_MODEL_NAMES:
            result = evaluate_items(model, self.clips)
            show(f"RAVDESS, {len(self.clips)} clips, {model}", format_summary(result), targets.get(model, ""))
            print_recalls(result)

    def report_scenes(self) -> None:
        result = evaluate_scenes(read_scenes(find_scenes([self.data]), self.split), Recognizer(self.main))
        show(f"Scene faces found, of {result['faces']}", format_percent(result["found"]), "93%")
        show(f"Masked scene faces found, of {result['masked_faces']}", format_percent(result["masked_found"]), "93%")
        show(
            "  masks recognised; bare faces called masked",
            "{masks_recognised:.1%}; {bare_called_masked:.1%}".format(**result),
        )
        show(f"Empty scenes with a false face, of {result['empty_scenes']}", format_percent(result["false_face"]), "2%")

    def report_london(self) -> None:
        predictions = list(Evaluator(self.main).predict_items(self.tests["london"]))
        result = compute_metrics(predictions)
        show(f"London, {result['count']} portraits, by the highest score", format_summary(result), "95%")
        show(
            "  by the emotion given, with unsure as wrong",
            format_percent(mean(p.emotion_counts[p.item.label] for p in predictions)),
            "95%",
        )
        print_recalls(result)
        print_groups(result)

    def report_unsure(self) -> None:
        sets = {"London": self.tests["london"], "RAVDESS": self.clips, "clips at 30 a second": self.full_rate_clips}
        for name, items in sets.items():
            show(
                f"Readings that are unsure, {name}",
                format_percent(evaluate_items(self.main, items)["unsure"]),
                "under 15%",
            )

    def report_still(self) -> None:
        recognizer, seconds = Recognizer(self.main), 15
        for name, images in {"London portraits": self.portraits.values(), "RAVDESS frames": self.actors}.items():
            counts = [changes(recognizer, render_still_video((image, seconds))) for image in images]
            rate = (
                f"{sum(counts) / len(counts) * 60 / seconds:.2f}, with {sum(map(bool, counts))} of the faces changing"
            )
            show(f"Changes a minute, {len(counts)} still {name}, {seconds} s each, noise {NOISE}", rate, "0")

    def _measure_smile_delays(self, recognizer: Recognizer) -> list[float]:
        """Cut from each subject's neutral portrait to their smiling one, on a frame that differs between subjects."""
        pairs = [(p, self.portraits[n.replace("neutral", "smiling")]) for n, p in self.portraits.items() if "neu" in n]
        delays = []
        for i, (neutral, smiling) in enumerate(pairs):
            neutral_s = round(30 * (recognizer.settings.window + 0.2) + i % 4) / 30
            delays.append(delay(recognizer, render_still_video((neutral, neutral_s), (smiling, 3)), neutral_s))
        return delays

    def report_smile(self) -> None:
        recognizer = Recognizer(self.main)
        delays = self._measure_smile_delays(recognizer)
        value = f"median {median(delays):.2f} s; {sum(d < 0.5 for d in delays)} of {len(delays)} are under 0.5 s"
        show("Delay from a cut to a smiling portrait", value, "under 0.5 s")
        real_delay = delay(recognizer, self.full_rate_clips[-1].frames(), SMILE_ONSET_S)
        apex_delay = real_delay + SMILE_ONSET_S - SMILE_APEX_S
        value = f"{apex_delay:.2f} s from when it is clear, {real_delay:.2f} s from its start"
        show("Delay on a real smile", value, "under 0.5 s")

    def report_windows(self) -> None:
        talking = self.clips[::3]
        neutral = [clip for clip in (*self.clips, *self.full_rate_clips) if clip.label == "neutral"]
        rows = [("smoothing", "window", "median delay", "still", "acted at 30/s", "acted at 3/s", "neutral talk")]
        for method, window in product(get_args(Smoothing), WINDOWS):
            recognizer = Recognizer(self.main, settings=Settings(window=window, smoothing=method))
            false_changes = [
                c
                for clip in neutral
                for c in announced(recognizer, clip.frames())
                if c.emotion not in (None, "neutral")
            ]
            rates = [
                sum(changes(recognizer, render_still_video((image, 3))) for image in self.actors)
                / len(self.actors)
                * 20,
                *(
                    sum(changes(recognizer, clip.frames()) for clip in clips) / sum_minutes(clips)
                    for clips in (self.full_rate_clips[:-1], talking)
                ),
                len(false_changes) / sum_minutes(neutral),
            ]
            median_delay = median(self._measure_smile_delays(recognizer))
            rows.append((method, f"{window} s", f"{median_delay:.2f} s", *(f"{rate:.1f}" for rate in rates)))  # type: ignore[arg-type]
        print("False triggers a minute against the delay of a smile. They are changes of emotion on a still, noisy")
        print("RAVDESS frame and within a clip of one acted emotion, and emotions announced in neutral talk.")
        print(table(rows), flush=True)

    def report_lighting(self) -> None:
        rows = [("RAVDESS clip accuracy (unsure)", *STOPS, "most lost")]
        for model in self.models or ("seen", "face"):
            results = [evaluate_items(model, self.clips, lighting=name) for name in STOPS]
            max_loss = results[0]["accuracy"] - min(result["accuracy"] for result in results)
            cells = [f"{format_percent(result['accuracy'])} ({format_percent(result['unsure'])})" for result in results]
            rows.append((model, *cells, f"{100 * max_loss:.1f} points"))
        print(table(rows), "Target: SEEN loses at most 5 points.", sep="\n", flush=True)

    def report_rates(self) -> None:
        for model in self.models or ("seen", "auto"):
            evaluator, differing = Evaluator(model), []
            for clip in self.full_rate_clips:
                scores = [evaluator.predict_frames(clip, list(clip.frames())[::stride]).scores for stride in (1, 2, 6)]
                leading = ["none" if row is None else EMOTIONS[row.argmax()] for row in scores]
                differing += [f"; {clip.name} gives {', '.join(leading)}"] * (len(set(leading)) > 1)
            same = (
                f"{len(self.full_rate_clips) - len(differing)} of {len(self.full_rate_clips)} clips{''.join(differing)}"
            )
            show(f"The same leading emotion at 30, 15 and 5 frames a second, {model}", same, "all")


def main() -> None:
    parts = [name.removeprefix("report_") for name in dir(AccuracyBenchmark) if name.startswith("report_")]
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part", choices=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--models", nargs="+", default=[])
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    arguments = parser.parse_args()
    benchmark = AccuracyBenchmark(arguments.data, arguments.models, arguments.split)
    for part in arguments.parts or parts:
        getattr(benchmark, f"report_{part}")()


if __name__ == "__main__":
    main()
