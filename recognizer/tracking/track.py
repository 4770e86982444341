"""One tracked face: its motion model, its appearance gallery, and whether its identity is verified."""

import math
from collections import deque

from recognizer.arrays import Image
from recognizer.face.sighting import Face
from recognizer.geometry import Box, CropTransform
from recognizer.tracking.config import TrackerConfig
from recognizer.tracking.reidentification import AppearanceGallery, Detection

MAX_BLINK_S = 0.5
"""A close-up eye that is undetected for less than this is assumed to be closed, and keeps its position."""
MIN_SMOOTHING_GAIN, FACE_JITTER, EYE_JITTER = 0.2, 0.05, 0.3
"""The jitter filter's gain at rest, and the displacements in face sizes that raise its gain by 1."""
MIN_SPEED = 0.15
"""In face sizes per second. A slower track is stationary."""
MIN_NOISE_SIMILARITY = 0.88
"""Sensor noise alone does not take the similarity of consecutive descriptors below this."""


def smooth_detection(previous: Face, current: Face) -> Face:
    """Low-pass filter whose gain rises with displacement. Unfiltered jitter in the eye crop would become events."""
    shift = abs(current.pose.centre - previous.pose.centre) + abs(current.pose.axis - previous.pose.axis) / 2
    gain = MIN_SMOOTHING_GAIN + shift / current.size / (EYE_JITTER if current.closeup else FACE_JITTER)
    if gain >= 1:
        return current
    pairs = zip(
        (*previous.pose, *previous.eye, *previous[2:4]), (*current.pose, *current.eye, *current[2:4]), strict=True
    )
    center, axis, eye_center, eye_axis, middle, box_size = (old + (new - old) * gain for old, new in pairs)
    return Face(CropTransform(center, axis), CropTransform(eye_center, eye_axis), middle, box_size, *current[4:])


class Track:
    """A track keeps its id while a face may be the same person. Consent also needs `is_verified`."""

    def __init__(self, track_id: int, detection: Detection, config: TrackerConfig) -> None:
        self.id, self.face, self.detection = track_id, detection.face, detection
        self.is_visible = self.is_verified = True
        self.seen_at = self.occluded_at = detection.t
        self._config, self._gallery = config, AppearanceGallery(detection)
        self._measured = self._reference = detection
        """The last detection that the detector located, and the last that was verified."""
        self._similarities = deque([1.0], maxlen=8)
        self._velocity, self._head_motion_degrees, self._unverified_fraction = 0j, 0.0, 0.0

    @property
    def verification_expired(self) -> bool:
        return self._unverified_fraction >= 1

    def is_observable(self, t: float) -> bool:
        return self.is_visible or (self.face.closeup and t - self.seen_at < MAX_BLINK_S)

    def predict_face(self, t: float) -> Face:
        (center, axis), elapsed = self.face.pose, min(t - self.seen_at, self._config.max_prediction_s)
        return self.face._replace(pose=CropTransform(center + self._velocity * elapsed, axis))

    def reuse_detection(self, t: float, image: Image, grayscale: Image, is_dark: bool) -> Detection | None:
        """Return the last measured position if the face is still exactly there, which saves a run of the detector."""
        measured, config = self._measured, self._config
        is_stationary = abs(self._velocity) < MIN_SPEED * self.face.size and t - measured.t <= config.max_static_s
        if not (is_stationary and self.is_visible and self.is_verified and measured.is_clear) or self.face.closeup:
            return None
        detection = Detection.from_face(t, image, grayscale, measured.face, is_dark, config, is_measured=False)
        return detection if detection.descriptor @ measured.descriptor > config.static_similarity else None

    def measure_distance(self, detection: Detection) -> float:
        """Return the distance in face sizes to the last or the predicted position, whichever is nearer."""
        centers = self.face.pose.centre, self.predict_face(detection.t).pose.centre
        return min(abs(detection.face.pose.centre - center) for center in centers) / self.face.size

    def is_within_gate(self, detection: Detection) -> bool:
        config, size_ratio = self._config, detection.face.size / self.face.size
        radius = config.gate_radius + config.gate_growth_per_s * (detection.t - self.seen_at)
        is_similar = (
            detection.face.closeup == self.face.closeup and max(size_ratio, 1 / size_ratio) < config.max_size_ratio
        )
        return is_similar and self.measure_distance(detection) <= radius

    def has_exited_frame(self, t: float, bounds: Box) -> bool:
        """Return whether a track that has just been lost was moving out through the left or right edge."""
        x, speed = (
            self.predict_face(t + self._config.max_dense_interval_s).pose.centre.real - bounds[0],
            self._velocity.real,
        )
        is_at_edge = (bounds[2] - x if speed > 0 else x) < self._config.exit_distance * self.face.size
        return is_at_edge and abs(speed) > MIN_SPEED * self.face.size and not self.face.closeup

    def is_expired(self, t: float) -> bool:
        config = self._config
        return t - self.occluded_at >= config.lost_timeout_s or t - self.seen_at >= config.occluded_timeout_s

    def is_unchanged(self, detection: Detection, grayscale: Image) -> bool:
        """Return whether `detection` continues a verified face with too little change to need a template comparison."""
        if self.face.closeup:  # an eye has too few features for re-identification
            return detection.t - self.seen_at < MAX_BLINK_S
        if not (self.is_verified and self._is_consecutive(detection)):
            return False
        reference, min_similarity = self._reference, self._config.unchanged_similarity * self._get_noise_similarity()
        if reference.descriptor @ detection.descriptor >= min_similarity:
            return True
        # An expression moves the landmarks, and so the crop, of a head that has not moved.
        if abs(detection.face.pose.centre - reference.face.pose.centre) >= FACE_JITTER * reference.face.size:
            return False
        in_place = Detection.from_face(detection.t, detection.image, grayscale, reference.face, False, self._config)
        return bool(reference.descriptor @ in_place.descriptor >= min_similarity)

    def match_detection(self, detection: Detection) -> tuple[float, bool] | None:
        """Return the match logit and whether it verifies the identity, or None if `detection` is another face.

        Between consecutive frames, the logit measures the change that optical flow does not explain. A cut is such a
        change with no motion before it, so the threshold falls as the previous step's motion rises.
        """
        config = self._config
        if self.face.closeup:
            return 0.0, detection.t - self.seen_at < MAX_BLINK_S
        cut_logit = config.cut_logit - min(self._estimate_motion_logits(detection), config.max_motion_logits)
        is_comparable = detection.is_clear and detection.is_dark == self._reference.is_dark
        error = abs(detection.face.pose.centre - self.predict_face(detection.t).pose.centre) / self.face.size
        is_followed = self._is_dense(detection) and error < config.max_follow_distance
        is_continuous = is_followed and is_comparable and self.is_verified and self.detection.is_clear
        required_logit = cut_logit if is_continuous else config.match_logit
        logit = self._gallery.compute_match_logit(detection, required_logit)
        if logit >= required_logit:
            return logit, True
        is_in_place = self._is_consecutive(detection) and self.measure_distance(detection) < config.max_follow_distance
        is_cut = is_comparable and logit < cut_logit
        return (logit, False) if is_in_place and not is_cut else None

    def update(self, detection: Detection, is_verified: bool, was_compared: bool) -> None:
        """Assign `detection` to this track. `was_compared` is False if it was accepted as unchanged."""
        config, face, interval = self._config, smooth_detection(self.face, detection.face), detection.t - self.seen_at
        if interval > 0:
            self._velocity += ((face.pose.centre - self.face.pose.centre) / interval - self._velocity) / 2
        rotation = math.hypot(face.yaw - self.face.yaw, face.pitch - self.face.pitch)
        self._head_motion_degrees = rotation + math.degrees(abs(face.pose.centre - self.face.pose.centre) / face.size)
        if not self._is_dense(detection):  # the change over a long interval is no estimate of noise
            self._similarities.append(1.0)
        self._similarities.append(float(detection.descriptor @ self.detection.descriptor))
        # Under occlusion, one head could turn into another by steps too small to detect.
        is_clear = detection.is_clear and self.detection.is_clear
        if is_verified:
            self._unverified_fraction = 0.0
            self._reference = detection if is_clear or was_compared else self._reference
            if is_clear and detection.is_measured and not face.closeup:
                self._gallery.add(detection)
        elif face.closeup:
            self._unverified_fraction = 1.0
        else:
            timeout = config.verification_timeout_s if detection.is_clear else config.occluded_verification_timeout_s
            self._unverified_fraction += interval / timeout
            if self.verification_expired and detection.is_clear:  # consent ends, and the id adopts this appearance
                self._gallery = AppearanceGallery(detection)
        self._measured = detection if detection.is_measured else self._measured
        self.face, self.detection, self.is_visible, self.is_verified = face, detection, True, is_verified
        self.seen_at = self.occluded_at = detection.t

    def _estimate_motion_logits(self, detection: Detection) -> float:
        """An occluder changes the descriptor too, so in dense video the head must also have moved."""
        config = self._config
        logits = config.logits_per_dissimilarity * (self._get_noise_similarity() - self._similarities[-1])
        if self._is_dense(detection):
            return min(logits, config.logits_per_degree * self._head_motion_degrees)
        return logits + config.sparse_frame_logits

    def _get_noise_similarity(self) -> float:
        """Return the similarity of consecutive descriptors that is expected with no motion."""
        return max(*self._similarities, MIN_NOISE_SIMILARITY)

    def _is_consecutive(self, detection: Detection) -> bool:
        return self.is_visible and detection.t - self.seen_at <= self._config.max_frame_interval_s

    def _is_dense(self, detection: Detection) -> bool:
        return self.is_visible and detection.t - self.seen_at <= self._config.max_dense_interval_s
