"""Selection of the primary person: whoever is at the screen, by size, position, visibility and head pose."""

import math
from collections.abc import Mapping

from recognizer.geometry import Box
from recognizer.tracking.track import Track

SWITCH_RATIO, CONSENT_RATIO = 1.25, 1.5
"""How many times another face's priority score is needed to replace it as primary, and to exclude it from consent."""
SWITCH_DELAY_S, UNCONTESTED_SWITCH_DELAY_S = 1.5, 0.3
"""How long that lead must last: over a plausible user, and over a face that is distant, truncated or static."""
OFF_CENTER_PENALTY, MAX_CENTRAL_OFFSET = 0.5, 0.4
"""The fraction of the score lost at the image's edge, where the offset is 1, and the offset of a central face."""
HALF_SCORE_YAW = 90
MIN_NEAR_SIZE, MIN_UNTRUNCATED_FRACTION = 0.1, 0.9
"""A near face's size as a fraction of the image's width, and the fraction of an untruncated face that is inside."""
TRUNCATION_TIMEOUT_S = 2.0
"""The user may lean out of the frame for this long."""
MIN_DISPLACEMENT, MIN_ROTATION_DEGREES, STATIC_TIMEOUT_S = 0.2, 12, 5.0
"""A face that has neither moved by this many face sizes nor turned this far within this time may be a poster."""


class PrimaryCandidate:
    def __init__(self, track: Track) -> None:
        self.track, self.created_at, self._first_face = track, track.seen_at, track.face
        self.priority_score, self.is_plausible_user = 0.0, False
        self.was_bystander = self._has_moved = False
        self._untruncated_at = -math.inf

    def update(self, t: float, bounds: Box) -> None:
        face, first_face, (x, y, width, height) = self.track.face, self._first_face, bounds
        center = face.pose.centre - complex(x, y)
        offset = min(math.hypot(2 * center.real / width - 1, center.imag / height - 0.5), 1)
        inside_fraction = min(0.5 + min(center.real, width - center.real) / face.size, 1)
        visibility = (inside_fraction * (1 - face.covered / 2)) ** 2 / (1 + abs(face.yaw) / HALF_SCORE_YAW)
        self.priority_score = face.size * (1 - OFF_CENTER_PENALTY * offset) * visibility
        if self.track.detection.is_clear:
            self._has_moved |= abs(face.pose.centre - first_face.pose.centre) > MIN_DISPLACEMENT * face.size
            self._has_moved |= abs(face.yaw - first_face.yaw) > MIN_ROTATION_DEGREES
        may_be_poster = not self._has_moved and (self.was_bystander or t - self.created_at > STATIC_TIMEOUT_S)
        self._untruncated_at = t if inside_fraction >= MIN_UNTRUNCATED_FRACTION else self._untruncated_at
        is_in_full_view = face.size >= MIN_NEAR_SIZE * width and t - self._untruncated_at < TRUNCATION_TIMEOUT_S
        self.is_plausible_user = is_in_full_view and (offset < MAX_CENTRAL_OFFSET or not may_be_poster)


class PrimarySelector:
    """With `single_user`, a face that appears while the primary person is lost replaces them immediately."""

    def __init__(self, single_user: bool = False) -> None:
        self.primary_id: int | None = None
        self._single_user, self._uncontested_at = single_user, -math.inf
        self._candidates: dict[int, PrimaryCandidate] = {}

    def update(self, t: float, tracks: Mapping[int, Track], bounds: Box, consenting_id: int | None) -> None:
        candidates = self._candidates
        if tracks.keys() != candidates.keys():
            candidates = self._candidates = {
                track_id: candidates.get(track_id) or PrimaryCandidate(track) for track_id, track in tracks.items()
            }
        for candidate in candidates.values():
            candidate.update(t, bounds)
        best = max(candidates.values(), key=lambda other: (other.track.is_visible, other.priority_score), default=None)
        current = candidates.get(self.primary_id or 0)
        if not (best and current) or self._should_replace(t, current, best, consenting_id):
            self.primary_id, self._uncontested_at = best.track.id if best else None, t
        for track_id, candidate in candidates.items():
            candidate.was_bystander |= track_id != self.primary_id

    def describe_ambiguity(self, person: int, t: float) -> str | None:
        """Return why `person` cannot be identified as whoever is at the screen, or None if they can."""
        candidate = self._candidates.get(person)
        if not (candidate and candidate.track.is_observable(t)):
            return "the person who gave it is not in front of the camera"
        others = (other.priority_score for other in self._candidates.values() if other is not candidate)
        if candidate.priority_score < CONSENT_RATIO * max(others, default=0):
            return "another face in view could be the person who gave it: ask again when only they are at the screen"
        return None if candidate.track.is_verified else "the face of the person who gave it is partly hidden"

    def _should_replace(
        self, t: float, current: PrimaryCandidate, best: PrimaryCandidate, consenting_id: int | None
    ) -> bool:
        track = current.track
        if best is current or not best.track.is_visible:
            self._uncontested_at = t
            return False
        if not track.is_visible and (
            t - track.seen_at > SWITCH_DELAY_S or (self._single_user and best.created_at > track.seen_at)
        ):
            return True
        if best.priority_score <= SWITCH_RATIO * current.priority_score:
            self._uncontested_at = t
        is_user = current.is_plausible_user or track.id == consenting_id
        return t - self._uncontested_at >= (SWITCH_DELAY_S if is_user else UNCONTESTED_SWITCH_DELAY_S)
