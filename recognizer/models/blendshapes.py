"""A lazy view of the blendshapes in the face CNN's output."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import override

from recognizer.arrays import Floats, compute_sigmoid
from recognizer.models.output_layout import BROW_BLENDSHAPES, EYE_BLENDSHAPES, FACE_ATTRIBUTES, MOUTH_BLENDSHAPES


@cache
def _get_visible_columns(shows_eyes: bool, shows_mouth: bool) -> dict[str, int]:
    names = BROW_BLENDSHAPES + EYE_BLENDSHAPES * shows_eyes + MOUTH_BLENDSHAPES * shows_mouth
    return {name: FACE_ATTRIBUTES.index(name) for name in names}


class BlendshapeView(Mapping[str, float]):
    """Maps the name of each visible blendshape to its value from 0 to 1, which is computed on access."""

    __slots__ = ("_columns", "_logits")

    def __init__(self, attribute_logits: Floats, *, shows_eyes: bool, shows_mouth: bool) -> None:
        self._logits, self._columns = attribute_logits, _get_visible_columns(shows_eyes, shows_mouth)

    @override
    def __getitem__(self, name: str) -> float:
        return compute_sigmoid(self._logits.item(self._columns[name]))

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    @override
    def __len__(self) -> int:
        return len(self._columns)

    @override
    def __repr__(self) -> str:
        return repr(dict(self))
