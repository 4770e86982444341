"""Opens a `--source` value: any source of the recognizer's, or `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recognizer.sources import Source

DEMO = "demo"
CLIP = Path(__file__).with_name("demo") / "clip.mp4"


def open_source(spec: str, *, ca_file: Path | None = None) -> Source:
    """As `recognizer.sources.open_source`, but `demo` is the bundled clip, unless a file has that name."""
    from recognizer import sources

    if spec != DEMO or Path(spec).is_file():
        return sources.open_source(spec, ca_file=ca_file)
    clip = sources.open_file(str(CLIP))
    clip.name = DEMO
    return clip
