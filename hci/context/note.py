"""The wording of the note: one sentence about the user's expression."""

from collections.abc import Sequence

from recognizer.emotions import Emotion

EMOTION_ADJECTIVES: dict[Emotion, str] = {
    "angry": "frustrated",
    "disgust": "displeased",
    "fear": "worried",
    "happy": "pleased",
    "neutral": "neutral",
    "sad": "unhappy",
    "surprise": "surprised",
}
SIGN_PHRASES = {
    "frown": "frowned",
    "upset": "looked upset",
    "smile": "smiled",
    "nod": "nodded",
    "shake": "shook their head",
    "away": "was looking away",
}
SIGN_IMPLIED_BY = {"upset": {"frown", "angry", "disgust", "fear", "sad"}, "smile": {"happy"}}
"""Signs that the note omits when it already names one of these emotions or signs."""
CAMERA_DISCLAIMER = "a guess from their facial expression, which may be wrong"
SCRIPT_DISCLAIMER = "scripted test input, not a camera"


def format_note(
    emotion: Emotion | None,
    changed_to: Emotion | None,
    signs: Sequence[str],
    *,
    is_after_reply: bool,
    scripted: bool = False,
) -> str | None:
    """Return the sentence that describes `emotion` and `signs`, or None if there is nothing to describe.

    `changed_to` is the current emotion, if it differs. `is_after_reply` means that the window starts at a reply.
    """
    period = "since your last answer" if is_after_reply else "recently"
    clauses = [
        SIGN_PHRASES[sign] + (" at your answer" if is_after_reply and sign == "frown" else "")
        for sign in signs
        if SIGN_IMPLIED_BY.get(sign, set()).isdisjoint([emotion, *signs])
    ]
    if emotion and emotion != "neutral":
        if changed_to:
            clauses = [
                f"appeared {EMOTION_ADJECTIVES[emotion]} for a while {period}",
                *clauses,
                f"now appears {EMOTION_ADJECTIVES[changed_to]}",
            ]
        else:
            clauses = [
                f"appears {EMOTION_ADJECTIVES[emotion]} {period if is_after_reply else 'at the moment'}",
                *clauses,
            ]
    if not clauses:
        return None
    predicate = f"{', '.join(clauses[:-1])}, and {clauses[-1]}" if clauses[1:] else clauses[0]
    return f"The user {predicate} ({SCRIPT_DISCLAIMER if scripted else CAMERA_DISCLAIMER})."
