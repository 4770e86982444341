"""The tracker's parameters."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TrackerConfig:
    """Distances are in face sizes, logits are match logits, and similarities are cosines of descriptors."""

    # Prediction and gating
    max_prediction_s: float = 3.0
    """A lost track moves at constant velocity for at most this long."""
    gate_radius: float = 1.0
    gate_growth_per_s: float = 3.0
    max_size_ratio: float = 2.0
    max_static_s: float = 0.15
    """A face that has not moved is re-detected at least this often."""
    static_similarity: float = 0.98
    """Above this similarity, a face has moved by less than 0.01 of its size."""

    # Association
    max_frame_interval_s: float = 1.01
    """A longer interval between two frames is a gap."""
    max_dense_interval_s: float = 0.15
    """Over a longer interval, motion can explain a change well enough for an id, but not for consent."""
    max_follow_distance: float = 0.4
    """A face farther than this from its predicted position has jumped, and was not followed."""
    unchanged_similarity: float = 0.96
    """At this fraction of its recent best similarity, a face is unchanged. Two people reach 0.95."""
    match_logit: float = 1.0
    """Required after a gap, a cut or an overlap. A stranger is compared repeatedly, so it exceeds all their logits."""
    cut_logit: float = -0.5
    """A lower logit between consecutive frames is a cut. 99.9% of the most similar strangers score below it."""
    logits_per_dissimilarity: float = 40.0
    logits_per_degree: float = 0.6
    max_motion_logits: float = 5.0
    """The change that motion explains is the least of these: by the previous step's descriptor, head motion, limit."""
    sparse_frame_logits: float = 2.0
    """The change that unobserved motion explains, over a longer interval than `max_dense_interval_s`."""
    distance_logit_cost: float = 2.0
    occlusion_threshold: float = 0.3
    """Above this probability of occlusion, appearance is no evidence against a match."""
    overlap_distance: float = 1.2
    """Within this distance, one head occludes part of another."""

    # Life cycle
    min_new_track_score: float = 0.9
    """Required of a face that full-frame detection did not find, since a lost track can drift onto a collar."""
    tentative_s: float = 0.4
    """A face in the gate of a lost track becomes a new track after this long in clear view with no match."""
    lost_timeout_s: float = 1.0
    occluded_timeout_s: float = 6.0
    """The timeout of a lost track that is behind another head."""
    verification_timeout_s: float = 1.0
    occluded_verification_timeout_s: float = 5.0
    """How long a visible track may stay unverified before consent ends, in clear view and while occluded."""
    exit_distance: float = 0.35
    """A moving track has exited if it is lost within this distance of the left or right edge."""
