"""A deterministic plugin analyzer."""

SQUINT = f"{__file__}:Squint"
"""The value for `--analyzer`."""


class Squint:
    """Reports `squint` from 0.5 s after its first update, and one `wink` at that time."""

    cues = {"squint": "Both eyes are narrowed."}  # noqa: RUF012
    gestures = {"wink": "One eye shut and opened."}  # noqa: RUF012

    def __init__(self):
        self.start_time, self.has_winked = None, False

    def update(self, sight):
        self.start_time = sight.t if self.start_time is None else self.start_time
        if sight.t - self.start_time >= 0.5 and not self.has_winked:
            self.has_winked = True
            sight.gesture("wink")
        return {"squint": float(self.has_winked)}
