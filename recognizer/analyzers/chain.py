"""The ordered analyzers of one person."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from recognizer.analyzers.base import AnalyzerFactory, PluginAnalyzer, Sight
from recognizer.analyzers.baseline import EmotionBaseline
from recognizer.analyzers.cues import (
    AffectAnalyzer,
    AttentionAnalyzer,
    ExpressionAnalyzer,
    ExpressionBaselines,
    EyelidAnalyzer,
    MouthAnalyzer,
    ScreenDirection,
    TalkingAnalyzer,
)
from recognizer.analyzers.emotion import EmotionAnalyzer
from recognizer.analyzers.face_gestures import BlinkAnalyzer, YawnAnalyzer
from recognizer.analyzers.head_gestures import HeadGestureAnalyzer
from recognizer.analyzers.inference import PersonInference
from recognizer.detection.quality import Need
from recognizer.models.selection import Ensemble
from recognizer.profiles.profile import PersonalClassifier
from recognizer.settings import Settings


class _Stage(Protocol):
    @property
    def needs(self) -> Need: ...

    def update(self, sight: Sight) -> Mapping[str, float] | None: ...


@dataclass(frozen=True, slots=True)
class AnalyzerConfig:
    """The configuration that all of one recognizer's analyzer chains share."""

    ensemble: Ensemble
    settings: Settings
    personal: PersonalClassifier | None
    plugins: Sequence[AnalyzerFactory]
    warnings: list[str]


class NeutralBaselines(NamedTuple):
    """What has been estimated or calibrated for one person. A single user's next track inherits it."""

    eye_only: bool
    expression: ExpressionBaselines
    emotion: EmotionBaseline
    screen: ScreenDirection


class AnalyzerChain:
    """One person's analyzers. They hold all state derived from that person's face, and are dropped with the track."""

    def __init__(self, config: AnalyzerConfig, closeup: bool, baselines: NeutralBaselines | None = None) -> None:
        eye_only, parameters = closeup or config.ensemble.cue_model is None, config.ensemble.parameters
        cue_parameters = parameters.eye_cues if eye_only else parameters.face_cues
        self.baselines = (
            deepcopy(baselines)
            if baselines and baselines.eye_only == eye_only
            else NeutralBaselines(eye_only, ExpressionBaselines(cue_parameters), EmotionBaseline(), ScreenDirection())
        )
        self.inference = PersonInference(config.ensemble, config.warnings, eye_only)
        self._expression = ExpressionAnalyzer(cue_parameters, config.settings.window, self.baselines.expression)
        self._emotion = EmotionAnalyzer(config.settings, config.personal, self.baselines.emotion)
        is_wink_replaced = any(
            "wink" in getattr(plugin, kind, ()) for plugin in config.plugins for kind in ("cues", "gestures")
        )
        self._stages: list[_Stage] = [
            MouthAnalyzer(parameters),
            TalkingAnalyzer(parameters),
            EyelidAnalyzer(cue_parameters),
            self._expression,
            AttentionAnalyzer(self.baselines.screen),
            self._emotion,
            AffectAnalyzer(),
            BlinkAnalyzer(cue_parameters, None if eye_only else config.ensemble.cue_model, not is_wink_replaced),
            YawnAnalyzer(),
            HeadGestureAnalyzer(),
            *(PluginAnalyzer(factory, config.warnings) for factory in config.plugins),
        ]

    def analyze_frame(self, sight: Sight) -> None:
        """Add scores, cues and gestures to a `sight` that holds the networks' outputs."""
        for stage in self._stages:
            if stage.needs in sight.shows and (cues := stage.update(sight)):
                sight.cues.update(cues)

    @property
    def profile_mismatch(self) -> bool:
        """Whether the profile is disabled because it does not match this person."""
        return self._emotion.profile_mismatch

    def calibrate(self) -> None:
        """Use the next two seconds as the neutral face, looking at the screen."""
        self._expression.calibrate()
        self._emotion.calibrate()
        self.baselines.screen.calibrate()
