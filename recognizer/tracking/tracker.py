"""Multi-face tracker: predict, detect, gate, associate, and update each track's life cycle."""

import math
from dataclasses import replace
from itertools import count

from recognizer.arrays import Image
from recognizer.detection.face_detector import MAX_FACES, FaceDetector
from recognizer.detection.quality import MAX_FACING_YAW
from recognizer.detection.scheduler import DetectionScheduler
from recognizer.face.sighting import Face, FaceFinder
from recognizer.geometry import Box, CropTransform, to_grayscale
from recognizer.tracking.config import TrackerConfig
from recognizer.tracking.reidentification import Detection
from recognizer.tracking.track import Track

MAX_COMPARED_DETECTIONS = 3
"""An unmatched track is compared with only the nearest detections, which bounds the cost in a crowd."""
EVICTION_SIZE_RATIO = 1.5
"""At `MAX_FACES`, a new face replaces the smallest track if it is this many times as large."""
MAX_GRAYSCALE_BYTES = 800 * 600 * 3
"""Up to this size, converting the whole image to grayscale is faster than converting each crop."""


class Tracker:
    """A face that is followed from frame to frame keeps its id. Appearance decides after a gap, a cut or an overlap."""

    def __init__(
        self,
        detector: FaceFinder,
        region: Box | None = None,
        thorough: bool = False,
        config: TrackerConfig | None = None,
    ) -> None:
        self._detector, self._region, self._thorough = detector, region, thorough
        self._config, self._track_ids = config or TrackerConfig(), count(1)
        self._is_built_in = isinstance(detector, FaceDetector)
        """A custom detector may depend on color or on anything else, so it gets every image unchanged."""
        self.clear()

    def clear(self) -> None:
        self.tracks: dict[int, Track] = {}
        self.scheduler = DetectionScheduler(self._detector, self._region, self._thorough)
        self.exceeds_face_limit = False
        self._tentative: dict[Detection, float] = {}
        """Detections that may belong to a lost track, with the seconds for which each has failed to match."""
        self._previous_t = -math.inf

    def suspend_tracks(self) -> None:
        """Mark every track as lost, with no timeout until the next `update`."""
        for track in self.tracks.values():
            track.is_visible = False

    def update(self, image: Image, t: float, scene_changed: bool, is_dark: bool) -> None:
        """Update `tracks` with the next frame."""
        converts = self.tracks and self._is_built_in and image.size <= MAX_GRAYSCALE_BYTES
        grayscale = to_grayscale(image) if converts else image
        detections, new_crops = self._detect_faces(image, grayscale, t, scene_changed, is_dark)
        lost_tracks, unmatched = self._associate_detections(detections, grayscale)
        unmatched = [
            d for d in unmatched if d.face.score >= self._config.min_new_track_score or d.face.pose in new_crops
        ]
        waiting_times = {detection: self._get_waiting_time(detection) for detection in unmatched}
        self._remove_tracks(t, lost_tracks, waiting_times, self.scheduler.get_bounds(image))
        self._create_tracks(waiting_times)
        self._previous_t = t

    def _detect_faces(
        self, image: Image, grayscale: Image, t: float, scene_changed: bool, is_dark: bool
    ) -> tuple[list[Detection], set[CropTransform]]:
        """Re-detect each track and tentative face, and run full-frame detection if due. Also return the new crops."""
        detections, config = list[Detection](), self._config

        def redetect_face(expected: Face, reused: Detection | None = None) -> bool:
            face = reused.face if reused else self._detector.follow(grayscale, expected)
            if not (face and self.scheduler.is_trackable(face, image)) or any(
                d.face.overlaps(face.pose) for d in detections
            ):
                return False
            detections.append(reused or Detection.from_face(t, image, grayscale, face, is_dark, config))
            return True

        is_urgent = scene_changed
        for track in sorted(self.tracks.values(), key=lambda track: not (track.is_visible and track.is_verified)):
            reused = track.reuse_detection(t, image, grayscale, is_dark) if self._is_built_in else None
            if not redetect_face(track.predict_face(t), reused):
                is_urgent |= track.is_visible or track.is_expired(t)
        for detection in self._tentative:
            redetect_face(detection.face)
        known, faces = [detection.face for detection in detections], []
        if self.scheduler.is_due(image, t, len(self.tracks), known) or is_urgent:
            expected = [track.face for track in self.tracks.values()]
            if faces := self.scheduler.detect_new_faces(grayscale, t, known, expected, scene_changed):
                detections = [detection for detection in detections if not detection.face.closeup]
                detections += [Detection.from_face(t, image, grayscale, face, is_dark, config) for face in faces]
        for index, detection in enumerate(detections):
            if any(other is not detection and self._is_occluding(other.face, detection.face) for other in detections):
                detections[index] = replace(detection, is_overlapped=True)
        return detections, {face.pose for face in faces}

    def _associate_detections(
        self, detections: list[Detection], grayscale: Image
    ) -> tuple[list[Track], list[Detection]]:
        """Assign unchanged faces, then the rest greedily by cost. Return the unmatched tracks and detections."""
        tracks, unmatched, candidates = list(self.tracks.values()), detections.copy(), []
        for track in tracks.copy():
            nearest = min(unmatched, key=track.measure_distance, default=None) if len(unmatched) != 1 else unmatched[0]
            if nearest and track.is_within_gate(nearest) and track.is_unchanged(nearest, grayscale):
                track.update(nearest, is_verified=True, was_compared=False)
                tracks.remove(track)
                unmatched.remove(nearest)
        for track in tracks:
            gated = sorted(filter(track.is_within_gate, unmatched), key=track.measure_distance)
            for detection in gated[:MAX_COMPARED_DETECTIONS]:
                if match := track.match_detection(detection):
                    logit, is_verified = match
                    cost = self._config.distance_logit_cost * track.measure_distance(detection) - logit
                    candidates.append((cost, track, detection, is_verified))
        for _, track, detection, is_verified in sorted(candidates, key=lambda candidate: candidate[0]):
            if track in tracks and detection in unmatched:
                track.update(detection, is_verified, was_compared=True)
                tracks.remove(track)
                unmatched.remove(detection)
        return tracks, unmatched

    def _get_waiting_time(self, detection: Detection) -> float:
        """Return the seconds for which an unmatched face has been clear and frontal, so that a match was possible."""
        is_conclusive = detection.is_clear and abs(detection.face.yaw) < MAX_FACING_YAW
        for previous, waiting_time in self._tentative.items():
            if self._is_occluding(previous.face, detection.face):
                return waiting_time + (detection.t - previous.t) * is_conclusive
        return detection.t - self._previous_t if is_conclusive else 0

    def _remove_tracks(
        self, t: float, lost_tracks: list[Track], unmatched: dict[Detection, float], bounds: Box
    ) -> None:
        """Mark `lost_tracks` as invisible, and remove those that have exited, been replaced or expired."""
        heads = [track.face for track in self.tracks.values() if track not in lost_tracks]
        heads += [detection.face for detection in unmatched if not detection.is_clear]
        for track in lost_tracks:
            was_visible, track.is_visible, positions = track.is_visible, False, (track.face, track.predict_face(t))
            if any(self._is_occluding(head, position) for head in heads for position in positions):
                track.occluded_at = t
            in_place = [time for d, time in unmatched.items() if any(d.face.overlaps(p.pose) for p in positions)]
            has_exited = was_visible and not in_place and track.has_exited_frame(t, bounds)
            if has_exited or track.is_expired(t) or max(in_place, default=0) >= self._config.tentative_s:
                del self.tracks[track.id]

    def _create_tracks(self, unmatched: dict[Detection, float]) -> None:
        """Start a track for each unmatched face, largest first, unless it may still match a lost track."""
        lost_tracks = [track for track in self.tracks.values() if not track.is_visible]
        self._tentative = {}
        self.exceeds_face_limit &= len(self.tracks) >= MAX_FACES
        for detection, waiting_time in sorted(unmatched.items(), key=lambda item: -item[0].face.size):
            if waiting_time < self._config.tentative_s and any(
                track.is_within_gate(detection) for track in lost_tracks
            ):
                self._tentative[detection] = waiting_time
                continue
            if len(self.tracks) >= MAX_FACES:
                self.exceeds_face_limit, smallest = True, min(self.tracks.values(), key=lambda track: track.face.size)
                if detection.face.size < EVICTION_SIZE_RATIO * smallest.face.size:
                    continue
                del self.tracks[smallest.id]
            track = Track(next(self._track_ids), detection, self._config)
            self.tracks[track.id] = track

    def _is_occluding(self, head: Face, face: Face) -> bool:
        return abs(head.pose.centre - face.pose.centre) < self._config.overlap_distance * head.size
