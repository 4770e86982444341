"""A scripted person, for testing behaviours and apps with no camera: `neutral 5, angry 3.5, nod, absent 12`."""

from collections.abc import Iterator

from recognizer.messages import RecognizerMessage
from recognizer.script.parser import parse_script
from recognizer.script.simulator import simulate_steps
from recognizer.single_user import SingleUserMapper
from recognizer.vocabulary import BUILT_IN, Vocabulary


def play_script(
    text: str,
    *,
    fps: float = 30,
    start: float = 0.0,
    first_person: int = 1,
    vocabulary: Vocabulary = BUILT_IN,
    single_user: bool = False,
    blendshapes: bool = False,
) -> Iterator[RecognizerMessage]:
    """Return the messages that a recognizer would emit for this script, unpaced. Bad text raises `InputError` at once.

    There are `fps` readings a second, from the time `start`. Anyone present at the end leaves. People are numbered
    from `first_person`, and the person after an `absent` step is a new one, unless `single_user` is true.
    A cue or a gesture that is not in `vocabulary` is treated as a custom one, unless it looks like a typo.
    Readings have blendshapes if `blendshapes` is true, or if the script sets one.
    """
    steps = parse_script(text, vocabulary)
    messages = simulate_steps(
        steps, f"script:{text}", fps=fps, start=start, first_person=first_person, blendshapes=blendshapes
    )
    return SingleUserMapper().remap_person_ids(messages) if single_user else messages
