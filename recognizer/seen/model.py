"""The public wrapper of a SEEN model file."""

from pathlib import Path

import numpy as np

from recognizer.arrays import Floats, Image, softmax
from recognizer.errors import InputError
from recognizer.models.onnx_model import ModelOutput, OnnxModel, load_default_model


def resize_bilinear(image: Image, size: int) -> Image:
    """Resize to [size, size] with Pillow's bilinear filter, which antialiases. OpenCV's would alias event frames."""
    from PIL import Image as Pillow  # imported lazily: the recognizer's crops need no resizing

    return np.asarray(Pillow.fromarray(image).resize((size, size), Pillow.Resampling.BILINEAR))


class SeenModel:
    """SEEN from a file made by `hci train` or `hci convert`; with no path, the bundled model.

    A missing or damaged file, or one of another kind of model, raises `InputError`.
    """

    def __init__(self, path: str | Path | OnnxModel | None = None) -> None:
        self.model = (
            path if isinstance(path, OnnxModel) else OnnxModel(path, "seen") if path else load_default_model("seen")
        )
        self.size: int = self.model.metadata["size"]
        """The side length of the square input images, in pixels."""
        self.steps: int = self.model.metadata["steps"]
        """The number of event frames per input window."""
        self.skip: int = self.model.metadata["skip"]
        """The number of frames skipped between consecutive event frames."""
        self.needs_events: bool = self.model.metadata["events"] and not self.model.metadata.get("lean")
        """Whether it was trained only with events, so that they must be simulated for a webcam."""

    def scores(self, frames: Image, events: Image) -> Floats:
        """Return [7] probabilities for the first and last intensity frame [2, H, W] and the event frames [n, H, W].

        Both are uint8. In an event frame 127 is no event, 255 brighter and 0 darker. Images of any size are
        resized. Another dtype or count raises `InputError`.
        """
        return softmax(
            self.logits(self._prepare_input("frames", frames, 2), self._prepare_input("events", events, self.steps))
        )

    def logits(self, frames: Image, events: Image) -> Floats:
        """As `scores`, before the softmax, for images that already have the model's size."""
        return self.read(frames, events).logits

    def read(self, frames: Image, events: Image) -> ModelOutput:
        """As `logits`, with the features and any movements."""
        logits, features, movements = self.model.infer(frames[None], events[None])
        return ModelOutput(logits[0], features, None if movements is None else movements[0])

    def _prepare_input(self, name: str, images: Image, count: int) -> Image:
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.ndim != 3 or len(images) != count or not images.size:
            actual = f"{images.dtype} {list(images.shape)}"
            raise InputError(f"{name} is {actual}, but this model takes uint8 [{count}, height, width]")
        if images.shape[1:] == (self.size, self.size):
            return images
        return np.stack([resize_bilinear(image, self.size) for image in images])
