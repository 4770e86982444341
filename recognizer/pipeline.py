"""The pipeline behind the library, `hci analyze` and `hci serve`: preprocess, track, infer, analyze, build messages."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from recognizer.analyzers import base
from recognizer.analyzers.chain import AnalyzerChain, AnalyzerConfig, NeutralBaselines
from recognizer.analyzers.inference import run_inference
from recognizer.arrays import Events, Image, concatenate_events
from recognizer.custom_cues.cue_file import load_custom_cues
from recognizer.detection.face_detector import MAX_FACES, FaceDetector, FixedEyeDetector
from recognizer.detection.orientation import RotationDetector, format_rotation_warning
from recognizer.emotion_changes import EmotionChangeStream
from recognizer.errors import InputError
from recognizer.face.sighting import FaceFinder
from recognizer.geometry import Box, clip_box
from recognizer.messages import TICK_S, PersonEntered, PersonLeft, RecognizerMessage, Tick
from recognizer.models.fusion import EnsembleOutputs, NetworkName
from recognizer.models.onnx_model import ModelSignature
from recognizer.models.selection import Ensemble, ModelSpec, resolve_bundle
from recognizer.person import TrackedPerson
from recognizer.preprocessing import PreprocessedFrame, SceneChangeDetector, validate_frame
from recognizer.profiles.profile import PersonalClassifier
from recognizer.settings import Settings
from recognizer.single_user import SINGLE_USER_ID, SingleUserMapper
from recognizer.source_monitor import MIN_GESTURE_FPS, FrameRateMonitor, FreezeDetector
from recognizer.timing import RateLimiter
from recognizer.tracking.primary_selection import PrimarySelector
from recognizer.tracking.tracker import Tracker
from recognizer.vocabulary import BUILT_IN

INFERENCE_RATE_HZ = 15
"""Rate of tracking and inference. A frame between two steps repeats the last reading."""
ROTATION_CHECK_RATE_HZ = 0.25
"""Rate at which a frame with nobody in it is tested for a rotated face."""
FACE_LIMIT_WARNING = f"more than {MAX_FACES} faces are in view, and the rest are ignored: use --region to select a part"
PROFILE_MISMATCH_WARNING = (
    "the profile does not fit the face in view, so it is not applied: if the face is yours, run `hci enroll` again"
)
FROZEN_WARNING = "the video is frozen, so nobody is read until it changes"
NO_BLENDSHAPES_WARNING = "blendshapes are on, but this model gives none: they need a face CNN that was trained on them"
LOW_FRAME_RATE_WARNING = (
    f"the frame rate is below {MIN_GESTURE_FPS} per second, which is too low for gestures: a webcam may need more light"
)


@dataclass(frozen=True, slots=True)
class CameraView:
    """The last processed frame and its detections, for aiming a camera."""

    image: Image
    faces: list[Box]
    eyes: list[Box]
    events: Image | None


class Recognizer:
    """Turns frames into messages. It is causal and reads no clock, so the same frames always give the same messages.

    `model` is `auto` (SEEN and the face CNN, fused), `face`, `seen`, a path, a function of your own, or a list of
    these to fuse. `analyzers` are classes that add cues and gestures. `source` is copied into every message. With
    `thorough`, video is periodically searched for small faces, as a photo is. An invalid argument raises `InputError`.
    Use one recognizer from one thread at a time.
    """

    def __init__(
        self,
        model: ModelSpec | Sequence[ModelSpec] = "auto",
        *,
        settings: Settings | None = None,
        source: str | None = None,
        finder: FaceFinder | None = None,
        analyzers: Iterable[base.AnalyzerFactory] = (),
        thorough: bool = False,
    ) -> None:
        self.settings = settings = settings or Settings()
        self.blendshapes = settings.blendshapes
        """Whether readings have `blendshapes`. It can be changed between frames."""
        if settings.custom_cues:
            analyzers = [*analyzers, load_custom_cues(settings.custom_cues)]
        for factory in (plugins := list(analyzers)):
            base.validate_analyzer(factory)
        self.vocabulary = BUILT_IN.with_analyzers(plugins)
        """The cues and gestures that it can report."""
        bundle = resolve_bundle(model)
        ensemble = None if settings.mode == "presence-only" else Ensemble.from_spec(model)
        reads_eyes = bool(ensemble and ensemble.seen)
        if settings.eye and ensemble and not reads_eyes:
            raise InputError(f"model {model} cannot read a close-up eye: use auto or seen")
        self._detector = (
            FixedEyeDetector(settings.eye, bundle) if settings.eye else finder or FaceDetector(reads_eyes, bundle)
        )
        self._rotation_detector = None if settings.eye or finder else RotationDetector(bundle)
        self._parameters, self._thorough = bundle.parameters, thorough
        self.model_signatures: dict[NetworkName, ModelSignature] = ensemble.get_signatures() if ensemble else {}
        """They identify the loaded weights to a profile."""
        personal = (
            PersonalClassifier.load(settings.profile, self.model_signatures) if settings.profile and ensemble else None
        )
        self._permanent_warnings = personal.warnings if personal else []
        self.warnings: list[str] = []
        """Problems to show to the user. The list can change during a run."""
        self._config = AnalyzerConfig(ensemble, settings, personal, plugins, self.warnings) if ensemble else None
        self.reset(source)

    def reset(self, source: str | None = None) -> None:
        """Clear all state, as for another file: time and ids start again, and messages name this `source`."""
        self.source, self.warnings[:] = source, self._permanent_warnings
        self.consent_refusal: str | None = None
        """Why the last call of `consent` was refused, or None if it was not."""
        self._rotation_warning: str | None = None
        self._rotation_limiter, self._tick_limiter = RateLimiter(ROTATION_CHECK_RATE_HZ), RateLimiter(1 / TICK_S)
        self._tracker = Tracker(self._detector, self.settings.region, self._thorough)
        self._people: dict[int, TrackedPerson] = {}
        self._t = -math.inf
        self._finalize_messages = (
            SingleUserMapper().remap_person_ids if self.settings.single_user else EmotionChangeStream().insert_changes
        )
        self._single_user_baselines: NeutralBaselines | None = None
        self._reset_stream()

    def _reset_stream(self) -> None:
        self._tracker.clear()
        self._primary_selector = PrimarySelector(self.settings.single_user)
        self.consenting: int | None = None
        """The person who is read by consent. It becomes None when they leave, step aside or cannot be verified."""
        self._inference_limiter = RateLimiter(INFERENCE_RATE_HZ)
        self._pending_events: list[Events] = []
        self._frame: PreprocessedFrame | None = None
        self._scene, self._freeze_detector, self._frame_rate = (
            SceneChangeDetector(),
            FreezeDetector(),
            FrameRateMonitor(),
        )

    @property
    def primary(self) -> int | None:
        """The person whom behaviours follow, or None if nobody is in view."""
        primary_id = self._primary_selector.primary_id
        return SINGLE_USER_ID if self.settings.single_user and primary_id else primary_id

    def process(self, image: Image, t: float, events: Events | None = None) -> list[RecognizerMessage]:
        """Return the messages for a uint8 BGR or grayscale frame at `t` seconds.

        `events` are an event camera's since the last frame. A webcam has none. A frame of another shape or type, or
        a `t` that is earlier than the last, raises `InputError`.
        """
        *_, messages = self.in_stages(image, t, events)
        return messages

    def in_stages(self, image: Image, t: float, events: Events | None = None) -> Iterator[list[RecognizerMessage]]:
        """As `process`, but yield an empty list between the stages of the work, and the messages last.

        Interleaving several recognizers stage by stage keeps each stage's code in the CPU cache. Call no other method
        of this recognizer until the last item.
        """
        image, t = validate_frame(image, events), self._advance_time(t)
        messages: list[RecognizerMessage] = []
        if self._frame and (self._frame.sensor_shape != image.shape[:2]):
            messages += self._end_tracks(t)
        if events is not None:
            self._pending_events.append(events)
        if is_lit := self._scene.update(image, t):
            self._frame_rate.update(t)
        if is_lit and (self._inference_limiter.is_due(t) or self._scene.scene_changed):
            frame = self._preprocess_frame(image, t)
            messages += self._update_tracks(frame)
            yield []
            self._run_models(frame)
            yield []
            self._run_analyzers(frame)
        for track_id, person in self._people.items():
            is_primary = track_id == self._primary_selector.primary_id
            messages += person.build_messages(t, self.source, is_primary, self.blendshapes)
        yield [*self._finalize_messages(messages), *self._emit_tick(t)]

    def idle(self, t: float) -> list[RecognizerMessage]:
        """Advance the time to `t` with no frame, as while a source is stalled. Return a tick, if one is due."""
        return self._emit_tick(self._advance_time(t))

    def interrupt(self, t: float) -> list[RecognizerMessage]:
        """Mark a break in the source at `t`, and return everyone's `person.left`. Only a single user is kept."""
        return list(self._finalize_messages(self._end_tracks(self._advance_time(t))))

    def forget(self, t: float) -> list[RecognizerMessage]:
        """As `interrupt`, but a single user is forgotten too."""
        self._single_user_baselines = None
        return [message.model_copy(update={"remembered": False}) for message in self.interrupt(t)]

    def calibrate(self) -> None:
        """Use the primary person's next two seconds as their neutral face, and as the direction of the screen."""
        if analyzers := self._primary_analyzers:
            analyzers.calibrate()

    def consent(self, person: int | None) -> None:
        """In by-consent mode, read this one person for as long as they are verified. None withdraws consent.

        Consent is refused unless `person` is clearly the one at the screen: `consenting` is then None, and
        `consent_refusal` gives the reason.
        """
        is_new = person is not None and person != self.consenting
        self.consent_refusal = self._primary_selector.describe_ambiguity(person or 0, self._t) if is_new else None
        self.consenting = None if self.consent_refusal else person
        if is_new and self.consenting:
            self._primary_selector.primary_id = person
        self._inference_limiter = RateLimiter(INFERENCE_RATE_HZ)

    @property
    def ensemble_outputs(self) -> EnsembleOutputs | None:
        """The networks' outputs for the primary person at the last step, if they were readable. Enrollment uses it."""
        person = self._primary_person
        return person.sight.ensemble_outputs if person and person.sight else None

    def preview(self) -> CameraView | None:
        """Return the last processed frame and its detections, or None before the first."""
        if self._frame is None:
            return None
        image, people = self._frame.image, [person for person in self._people.values() if person.track.is_visible]
        eyes = [clip_box(person.eye.centre, abs(person.eye.axis) * (1 + 1j), image.shape) for person in people]
        analyzers, model = self._primary_analyzers, self._config.ensemble.seen if self._config else None
        eye_stream = analyzers.inference.eye_streams.get(model) if analyzers and model else None
        return CameraView(image, [person.box for person in people], eyes, eye_stream.events if eye_stream else None)

    @property
    def _primary_person(self) -> TrackedPerson | None:
        return self._people.get(self._primary_selector.primary_id or 0)

    @property
    def _primary_analyzers(self) -> AnalyzerChain | None:
        return person.analyzers if (person := self._primary_person) else None

    def _advance_time(self, t: float) -> float:
        try:
            t = float(t)
        except TypeError, ValueError:
            raise InputError(f"t is {t!r}, but must be a number of seconds") from None
        if not math.isfinite(t):
            raise InputError(f"t is {t}, but must be a finite number of seconds")
        if t < self._t:
            raise InputError(f"time ran backwards, from {self._t} s to {t} s: call reset() before another recording")
        self._t = t
        return t

    def _emit_tick(self, t: float) -> list[RecognizerMessage]:
        return [Tick(t=t, source=self.source)] if self._tick_limiter.is_due(t) else []

    def _end_tracks(self, t: float) -> list[RecognizerMessage]:
        self._reset_stream()
        self._update_warnings()
        return self._emit_presence_events(t)

    def _preprocess_frame(self, image: Image, t: float) -> PreprocessedFrame:
        batches, self._pending_events = self._pending_events, []
        events = concatenate_events(batches) if len(batches) > 1 else batches[0] if batches else None
        self._frame = PreprocessedFrame.from_frame(image, t, events, self.settings.rotate)
        return self._frame

    def _update_tracks(self, frame: PreprocessedFrame) -> list[RecognizerMessage]:
        """Update the tracks, the primary person and consent. Return who has left and entered."""
        tracker, selector = self._tracker, self._primary_selector
        self._freeze_detector.update(frame.image, frame.t)
        if self._freeze_detector.is_frozen:
            tracker.suspend_tracks()
            return []
        tracker.update(frame.image, frame.t, self._scene.scene_changed, self._scene.is_dark)
        selector.update(frame.t, tracker.tracks, tracker.scheduler.get_bounds(frame.image), self.consenting)
        if self.consenting and (
            self.consenting != selector.primary_id or tracker.tracks[self.consenting].verification_expired
        ):
            self.consenting = None
        return self._emit_presence_events(frame.t)

    def _emit_presence_events(self, t: float) -> list[RecognizerMessage]:
        tracks, previous = self._tracker.tracks, self._people
        if tracks.keys() == previous.keys():
            return []
        self._people = {
            person: previous.get(person) or TrackedPerson(track, self._parameters) for person, track in tracks.items()
        }
        left = [PersonLeft(t=t, source=self.source, person=person) for person in previous if person not in tracks]
        entered = [PersonEntered(t=t, source=self.source, person=person) for person in tracks if person not in previous]
        return [*left, *entered]

    def _run_models(self, frame: PreprocessedFrame) -> None:
        """Run the networks on every face that the mode allows, as one batch."""
        primary, by_consent = self._primary_person, self.settings.mode != "emotion"
        if primary and self.settings.single_user:  # a single user's new track inherits the baselines of the last
            if primary.analyzers:
                self._single_user_baselines = primary.analyzers.baselines
            else:
                primary.initial_baselines = self._single_user_baselines
        requests = []
        for track_id, person in self._people.items():
            config = self._config if not by_consent or track_id == self.consenting else None
            if request := person.prepare_inference(frame, config, person is primary, by_consent):
                requests.append(request)
        if requests:
            run_inference(requests)

    def _run_analyzers(self, frame: PreprocessedFrame) -> None:
        for person in self._people.values():
            person.analyze()
        self._update_warnings()
        self._check_rotation(frame)

    def _update_warnings(self) -> None:
        analyzers, config = self._primary_analyzers, self._config
        for warning, is_active in (
            (FACE_LIMIT_WARNING, self._tracker.exceeds_face_limit),
            (PROFILE_MISMATCH_WARNING, bool(analyzers and analyzers.profile_mismatch)),
            (FROZEN_WARNING, self._freeze_detector.is_frozen and bool(self._people)),
            (LOW_FRAME_RATE_WARNING, self._frame_rate.is_too_low and config is not None),
            (NO_BLENDSHAPES_WARNING, bool(self.blendshapes and config and not config.ensemble.has_blendshapes)),
        ):
            if is_active != (warning in self.warnings):
                (self.warnings.append if is_active else self.warnings.remove)(warning)

    def _check_rotation(self, frame: PreprocessedFrame) -> None:
        """Warn while the only face in view is sideways or upside down."""
        if self._rotation_warning and self._people:
            self.warnings.remove(self._rotation_warning)
            self._rotation_warning = None
        if self._people or self._rotation_warning or not self._rotation_detector:
            return
        if self._rotation_limiter.is_due(frame.t) and (degrees := self._rotation_detector.detect_rotation(frame.image)):
            self._rotation_warning = format_rotation_warning(degrees, self.settings.rotate)
            self.warnings.append(self._rotation_warning)
