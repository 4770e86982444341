"""Recording the networks' outputs on a clip, and replaying them through the analyzers with other parameters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar

from recognizer.analyzers.base import Sight
from recognizer.analyzers.chain import AnalyzerChain, AnalyzerConfig
from recognizer.models.onnx_model import ModelBundle
from recognizer.models.selection import Ensemble
from recognizer.pipeline import INFERENCE_RATE_HZ, Recognizer
from recognizer.settings import Settings
from recognizer.sources import Frame

type Trace = list[Sight]
"""The primary person's sights, each with its crop in place of the whole frame."""


class Tracer:
    """Runs a recognizer on frames, and returns their trace."""

    def __init__(self, bundle: ModelBundle) -> None:
        self._sights: Trace = []
        sights = self._sights

        class SightRecorder:
            cues: ClassVar = {"recorded": "Never reported."}
            needs = "head"

            def update(self, sight: Sight) -> None:
                if sight.primary:
                    sights.append(replace(sight, frame=sight.frame._replace(image=sight.crop)))

        self._recognizer = Recognizer(bundle, analyzers=[SightRecorder])

    def __call__(self, frames: Iterable[Frame]) -> Trace:
        self._recognizer.reset()
        self._sights.clear()
        for frame in frames:
            self._recognizer.process(frame.image, frame.t)
        return self._sights.copy()


def replay_traces(traces: Iterable[Trace], bundle: ModelBundle) -> Iterator[Trace]:
    """Yield each trace with its scores, cues and gestures recomputed under the cue parameters of `bundle`."""
    config = AnalyzerConfig(Ensemble.from_spec(bundle), Settings(), None, (), [])
    for trace in traces:
        chain = AnalyzerChain(config, any(sight.face.closeup for sight in trace))
        replayed = [
            replace(sight, scores=None, emotion=None, cues={}, gestures=[], gesture_durations={}) for sight in trace
        ]
        for sight in replayed:
            chain.analyze_frame(sight)
        yield replayed


def concatenate_traces(first: Trace, second: Trace) -> Trace:
    """Return one trace in which `second` starts one inference step after the end of `first`."""
    step_s = 1 / INFERENCE_RATE_HZ
    offset = first[-1].t + step_s - second[0].t
    shifted = [replace(sight, frame=sight.frame._replace(t=sight.t + offset)) for sight in second]
    return [*first, replace(shifted[0], since=step_s), *shifted[1:]]
