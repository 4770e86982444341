"""Column layout of each network's output, shared by training and inference."""

PROPOSAL_STRIDE = 8
"""Pixels per cell of the proposal network."""
MIN_PROPOSAL_SIZE, MAX_PROPOSAL_SIZE = 11, 60
"""Range of face sizes, in pixels, that the proposal network detects."""

# Refinement network. Landmarks (x, y pairs) and the box (center, log width and height) are in crop coordinates.
FACE, MASKED, COVERED = 0, 1, 2
LANDMARKS, BOX = slice(3, 13), slice(13, 17)
ANGLES, ANGLE_UNIT_DEGREES = slice(17, 19), 45
"""Yaw and pitch, in units of `ANGLE_UNIT_DEGREES`."""
REFINEMENT_OUTPUT_COUNT = 19

# Close-up eye network: eye logit, logit that it is the person's left eye, and the crop's center and log axis.
EYE, MIRRORED = 0, 1
EYE_TRANSFORM = slice(2, 6)
CLOSEUP_OUTPUT_COUNT = 6

# Movements are the face CNN's inputs to the cues, one logit each. Left and right are the image's.
EYE_MOVEMENTS = (
    *("frown", "brow_raise", "eyes_closed", "inner_brow", "eyes_wide", "squint"),
    *("gaze_up", "gaze_down", "gaze_left", "gaze_right"),
)
MOUTH_MOVEMENTS = (
    *("smile", "mouth_open", "lower_lip", "upper_lip", "pucker"),
    *("mouth_stretch", "mouth_down", "mouth_press", "chin_raise"),
)
MOVEMENTS = EYE_MOVEMENTS + MOUTH_MOVEMENTS


def _expand_sides(*stems: str) -> tuple[str, ...]:
    return tuple(stem + side for stem in stems for side in ("Left", "Right"))


BROW_BLENDSHAPES = ("browInnerUp", *_expand_sides("browDown", "browOuterUp"))
EYE_BLENDSHAPES = _expand_sides(
    "eyeBlink", "eyeLookDown", "eyeLookIn", "eyeLookOut", "eyeLookUp", "eyeSquint", "eyeWide"
)
MOUTH_BLENDSHAPES = (
    *("jawOpen", "mouthClose", "mouthFunnel", "mouthPucker", "mouthRollLower", "mouthRollUpper"),
    *("mouthShrugLower", "mouthShrugUpper", *_expand_sides("jaw", "mouth", "mouthDimple", "mouthFrown")),
    *_expand_sides("mouthLowerDown", "mouthPress", "mouthSmile", "mouthStretch", "mouthUpperUp"),
)
BLENDSHAPES = BROW_BLENDSHAPES + EYE_BLENDSHAPES + MOUTH_BLENDSHAPES
"""MediaPipe's blendshapes, less those that its labels never vary. `Left` is the person's left: the image's right."""
FACE_ATTRIBUTES = (*MOVEMENTS, *BLENDSHAPES, "eyes_hidden")
"""Logits in the face CNN's third output. A version 2 model has only the movements, and SEEN only the eye's."""


def _mirror_name(name: str) -> str:
    for side, opposite in (("Left", "Right"), ("Right", "Left"), ("_left", "_right"), ("_right", "_left")):
        if name.endswith(side):
            return name.removesuffix(side) + opposite
    return name


MIRRORED_FACE_ATTRIBUTES = [FACE_ATTRIBUTES.index(_mirror_name(name)) for name in FACE_ATTRIBUTES]
"""Column permutation that maps the attributes of a mirrored face to those of the face."""
MIRRORED_MOVEMENTS = MIRRORED_FACE_ATTRIBUTES[: len(MOVEMENTS)]
