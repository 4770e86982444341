"""CPU time of `Recognizer.process`, beside MediaPipe's face mesh and the `fer` package on the same frames.

    python -m benchmarks.recognizer [--mediapipe PYTHON] [--fer PYTHON] [VIDEO…]

PYTHON is the interpreter of an environment that holds the peer; docs/figures.md says how to make them. Each VIDEO shows
one moving face throughout. The default is the bundled clip, and the real ones of ../shared/data if they are there.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from unittest.mock import patch

import cv2
import numpy as np

from recognizer import Recognizer
from recognizer.arrays import Image
from recognizer.models.onnx_model import ModelOutput, OnnxModel
from recognizer.sources import open_source

CLIP = Path(__file__).parents[1] / "hci" / "demo" / "clip.mp4"
DATA = Path(__file__).parents[2] / "shared" / "data"
REAL_VIDEOS = [*DATA.glob("clips/single_face.mp4"), *sorted(DATA.glob("talk/*.mp4"))]
FPS, SECONDS, ROUNDS = 30, 15, 5
MEDIAPIPE_SETUP = """
import mediapipe
frames = frames[..., ::-1].copy()
mesh = mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True)
def read(frame):
    return mesh.process(frame).multi_face_landmarks
"""
FER_SETUP = """
from fer.fer import FER_SETUP
read = FER_SETUP().detect_emotions
"""
PEER_SCRIPT = """
import sys, time, numpy
frames = numpy.load(sys.argv[1])
{}
read(frames[0])
for _ in sys.stdin:
    started_at = time.process_time()
    found = sum(bool(read(frame)) for frame in frames)
    print((time.process_time() - started_at) / len(frames) * 1000, found / len(frames), flush=True)
"""


def read_frames(video: Path, count: int, start: int = 0) -> list[Image]:
    with open_source(str(video)) as source:
        return [fit_image(frame.image, 640, 480) for frame in islice(source, start, start + count)]


def loop_frames(frames: Sequence[Image]) -> list[Image]:
    """Lengthen a short clip without a cut. Each frame is a copy, so that none is in the processor's cache."""
    return [frame.copy() for frame in islice(cycle([*frames, *frames[-2:0:-1]]), SECONDS * FPS)]


def fit_image(image: Image, width: int, height: int) -> Image:
    """Scale an image to a height, then crop or pad its sides to a width."""
    scaled = cv2.resize(image, (round(image.shape[1] * height / image.shape[0]), height))
    padding = max(width - scaled.shape[1], 0)
    padded = cv2.copyMakeBorder(scaled, 0, 0, padding // 2, padding - padding // 2, cv2.BORDER_REPLICATE)
    return padded[:, (padded.shape[1] - width) // 2 :][:, :width].copy()


def make_video_call(frames: Sequence[Image], face_count: int) -> list[Image]:
    """Return a video call: four tiles, of which some show the face."""
    small = [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in frames]
    call_frames = []
    for i in range(len(small)):
        tiles = [small[(i + 90 * k) % len(small)] if k < face_count else np.full_like(small[0], 90) for k in range(4)]
        call_frames.append(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]))
    return call_frames


def measure_round_ms(recognizer: Recognizer, frames: Sequence[Image], face_count: int) -> float:
    """Return the process's CPU milliseconds per frame, all threads infer_and_count."""
    recognizer.reset()
    started_at = time.process_time()
    readings = sum(m.type == "reading" for i, frame in enumerate(frames) for m in recognizer.process(frame, i / FPS))
    cost = (time.process_time() - started_at) / len(frames) * 1000
    if abs(readings / len(frames) - face_count) > 0.1:
        raise SystemExit(f"expected {face_count} faces a frame, but found {readings / len(frames):.2f}")
    return cost


def measure_median_ms(frames: Sequence[Image], face_count: int, model: str = "auto") -> float:
    recognizer = Recognizer(model)
    return statistics.median(measure_round_ms(recognizer, frames, face_count) for _ in range(ROUNDS))


def measure_inference_rates(frames: Sequence[Image]) -> dict[str, float]:
    runs: Counter[str] = Counter()
    run = OnnxModel.infer

    def infer_and_count(model: OnnxModel, *inputs: Image) -> ModelOutput:
        runs[model.metadata["kind"]] += 1
        return run(model, *inputs)

    with patch.object(OnnxModel, "infer", infer_and_count):
        recognizer = Recognizer()
        for i, frame in enumerate(frames):
            recognizer.process(frame, i / FPS)
    return {kind: count * FPS / len(frames) for kind, count in runs.items()}


def compare_with_peer(python: str, program: str, frames: Sequence[Image], rounds: int, frame_stride: int = 1) -> str:
    """Compare with a peer that reads one frame in `frame_stride`. Rounds alternate, so that load affects both."""
    recognizer, own_costs, peer_costs = Recognizer(), [], []
    with tempfile.TemporaryDirectory() as temporary_directory:
        np.save(path := Path(temporary_directory, "frames.npy"), np.array(frames[::frame_stride]))
        command = [python, "-c", PEER_SCRIPT.format(program), str(path)]
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as peer:
            assert peer.stdout
            for _ in range(rounds):
                print(file=peer.stdin, flush=True)
                if not (answer := peer.stdout.readline()):
                    raise SystemExit(f"{python} could not run the peer: docs/figures.md says what it needs")
                cost, found = map(float, answer.split())
                if found < 0.9:
                    raise SystemExit(f"the peer found a face in only {found:.0%} of the frames")
                peer_costs.append(cost)
                own_costs.append(measure_round_ms(recognizer, frames, 1))
    low, median, high = np.percentile(np.divide(peer_costs, own_costs), [25, 50, 75])
    times = f"{statistics.median(peer_costs):.2f} ms against our {statistics.median(own_costs):.3f}"
    return f"{times}: {median:.2f} times as much, and in half the rounds {low:.2f} to {high:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="*", type=Path, default=[CLIP, *REAL_VIDEOS])
    parser.add_argument("--mediapipe", metavar="PYTHON")
    parser.add_argument("--fer", metavar="PYTHON")
    arguments = parser.parse_args()
    for video in reversed(arguments.videos):  # the remaining figures use the first video
        frames = loop_frames(read_frames(video, SECONDS * FPS))
        single_face_ms = measure_median_ms(frames, 1)
        print(f"{video.name} at 640×480, auto: {single_face_ms:.3f} ms of CPU a frame")
        if arguments.mediapipe:
            comparison = compare_with_peer(arguments.mediapipe, MEDIAPIPE_SETUP, frames, 15)
            print(f"  MediaPipe's face mesh, {comparison} (target 5)")
    if not arguments.mediapipe:
        print("MediaPipe: not run; give --mediapipe")
    if arguments.fer:
        print(f"fer, {compare_with_peer(arguments.fer, FER_SETUP, frames, 3, frame_stride=8)} (target 55)")
    else:
        print("fer: not run; give --fer")
    for model in ("face", "seen"):
        print(f"{model} alone: {measure_median_ms(frames, 1, model):.3f} ms")
    full_hd_ms = measure_median_ms([fit_image(frame, 1920, 1080) for frame in frames[: 5 * FPS]], 1)
    empty_scene_ms = measure_median_ms(read_frames(CLIP, 2 * FPS, start=20 * FPS) * 5, 0)
    extra_face_ms = (
        measure_median_ms(make_video_call(frames, 4), 4) - measure_median_ms(make_video_call(frames, 1), 1)
    ) / 3
    for name, cost, target in (
        ("1920×1080", full_hd_ms, 2),
        ("nobody in view", empty_scene_ms, 0.5),
        ("each extra face", extra_face_ms, 0.7),
    ):
        print(f"{name}: {cost:.3f} ms, {cost / single_face_ms:.2f} times that (target {target})")
    for width, height in ((1280, 960), (4048, 3036)):
        cost = measure_median_ms([fit_image(frames[0], width, height)], 1)
        print(f"a photo of {width * height / 1e6:.1f} megapixels, searched for the smallest faces: {cost:.0f} ms")
    rates = measure_inference_rates(frames)
    print(f"runs a second: face CNN {rates['face']:.1f} (target 15), SEEN {rates['seen']:.1f} (target 7)")


if __name__ == "__main__":
    main()
