"""Add a cue of your own, and use it in a behaviour as you would use ours. It reads the bundled clip, with no hub."""

from typing import ClassVar

import hci
from hci.demo import CLIP
from recognizer import Recognizer, Sight
from recognizer.sources import open_source


class OffCenter:
    """Each person gets an instance, so it may keep per-person state."""

    cues: ClassVar = {"off_center": "The face is near the frame's left or right edge."}

    def update(self, sight: Sight) -> dict[str, float]:
        x_fraction = sight.face.pose.centre.real / sight.image.shape[1]  # a point is a complex number, x + yj
        return {"off_center": min(abs(x_fraction - 0.5) * 4, 1)}


recognizer = Recognizer(analyzers=[OffCenter])
behavior = hci.Behavior.parse("""
name: framing
states: [watching]
transitions:
  - {from: watching, when: {cue: off_center}, do: ask_to_move}
""")

with open_source(str(CLIP)) as source, hci.Local(behavior, vocabulary=recognizer.vocabulary) as local:
    for frame in source:
        for decision in local.update(recognizer.process(frame.image, frame.t)):
            print(f"{decision.t:.1f} s: please move to the middle ({decision.reason})")
