"""One window of SEEN on one core, beside the plain torch version in ../shared, and how often int8 agrees with float.

    python -m benchmarks.seen [CHECKPOINT…] [--data DIRECTORY]

Agreement needs trained weights: by default the shipped SEEN's, on eyes from ../shared/data.
"""

import argparse
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch

from recognizer.seen.eye_inference import NO_EVENT
from recognizer.seen.model import SeenModel
from recognizer.training.checkpoints import load_network
from recognizer.training.config import build_network
from recognizer.training.export import export_model
from recognizer.training.export.quantization import CalibrationExamples, sample_training_examples, synthesize_examples
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BUNDLED_CHECKPOINT = ROOT / "checkpoints/seen.pt"
TARGET_SPEEDUP, TARGET_COMPACT_MS = 8, 0.4


def export_models(network: Network, examples: CalibrationExamples | None = None) -> dict[str, SeenModel]:
    with tempfile.TemporaryDirectory() as directory:
        export_model(network, "seen", float_path := Path(directory, "float.onnx"))
        export_model(network, "seen", int8_path := Path(directory, "int8.onnx"), precision="int8", examples=examples)
        return {"float": SeenModel(float_path), "int8": SeenModel(int8_path)}


def measure_milliseconds(jobs: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Return each job's median CPU time. Jobs are interleaved, so that machine load affects them equally."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(15):
        for name, job in jobs.items():
            started = time.process_time()
            for _ in range(10):
                job()
            times[name].append((time.process_time() - started) * 100)
    return {name: statistics.median(values) for name, values in times.items()}


def report_published_size() -> None:
    plain, reference = (runpy.run_path(str(SHARED / f"seen/{name}.py")) for name in ("plain", "reference"))
    torch.set_num_threads(1)
    weights = {name: torch.tensor(value) for name, value in reference["weights"](1).items()}
    network, window = build_network("paper", {}), reference["windows"](1)[0]
    network.load_state_dict(weights)
    jobs = {name: partial(model.scores, *window) for name, model in export_models(network).items()}
    times = measure_milliseconds(jobs | {"plain": partial(plain["scores"], weights, *window)})
    print(f"published size, plain torch: {times['plain']:.2f} ms")
    for name, target in (("float", ""), ("int8", f" (target {TARGET_SPEEDUP})")):
        print(f"published size, {name}: {times[name]:.2f} ms, {times['plain'] / times[name]:.1f} times plain{target}")


def report_compact_size() -> None:
    network = build_network("seen", {})
    (frames,), (events,) = synthesize_examples(network, "seen")[0]
    jobs = {name: partial(model.scores, frames, events) for name, model in export_models(network).items()}
    jobs["float, no events"] = partial(export_models(network)["float"].scores, frames, np.full_like(events, NO_EVENT))
    for name, ms in measure_milliseconds(jobs).items():
        print(f"compact size, {name}: {ms:.3f} ms" + f" (target under {TARGET_COMPACT_MS})" * (name == "int8"))


def report_agreement(checkpoint: Path, data: Path) -> None:
    network = load_network(checkpoint).network
    distinct = {
        frames.tobytes(): (frames, events)
        for frames, events in sample_training_examples(network, "seen", TrainingData([data]), count=2400)
    }
    examples = list(distinct.values())[:1256]
    calibration_examples, test_examples = examples[: len(examples) // 5], examples[len(examples) // 5 :]
    for source, calibration in (("synthetic images", None), ("other windows", calibration_examples)):
        float_result, int8_result = (
            np.array([model.scores(frames[0], events[0]) for frames, events in test_examples])
            for model in export_models(network, calibration).values()
        )
        agreement, score_change = (
            (float_result.argmax(1) == int8_result.argmax(1)).mean(),
            abs(float_result - int8_result).max(1).mean(),
        )
        print(f"{checkpoint.name}, int8 calibrated on {source}: float's leading emotion in {agreement:.1%}", end="")
        print(
            f" of {len(test_examples)} training windows; the score that moves most moves {score_change:.3f} on average"
        )
    if checkpoint == BUNDLED_CHECKPOINT:
        with torch.no_grad():
            expected_indices = [
                network(*(torch.tensor(part).float() for part in each))[0, :7].argmax().item() for each in test_examples
            ]
        agreement = np.mean(
            [
                SeenModel().scores(f[0], e[0]).argmax() == expected
                for (f, e), expected in zip(test_examples, expected_indices, strict=True)
            ]
        )
        print(f"the shipped file has its checkpoint's leading emotion in {agreement:.1%} of them (target 97%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", type=Path, default=[BUNDLED_CHECKPOINT])
    parser.add_argument("--data", type=Path, default=SHARED / "data/crema_d")
    options = parser.parse_args(None if __name__ == "__main__" else [])
    if (SHARED / "seen").is_dir():
        report_published_size()
    else:
        print("published size: not measured, because ../shared/seen is missing")
    report_compact_size()
    for checkpoint in options.checkpoints if options.data.exists() else ():
        report_agreement(checkpoint, options.data)


if __name__ == "__main__":
    main()
