"""Teachers' outputs, computed once and stored, so that a student trains without running a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.models.output_layout import FACE_ATTRIBUTES, MIRRORED_FACE_ATTRIBUTES
from recognizer.training.augmentation.geometric import sample_indices
from recognizer.training.device_data import FaceTensors
from recognizer.training.networks.layers import Network

VERSION = 1
CROP_SIZE = 48
LOGIT_SCALE = 12
"""Logits are stored as bytes: the distance below a face's largest logit, times this."""


def get_row_keys(faces: FaceTensors) -> list[str]:
    """Return `dataset/name@milliseconds` for each row, which identifies it on any machine."""
    rows = zip(faces.sample_indices.tolist(), (faces.times * 1000).round().long().tolist(), strict=True)
    return [f"{faces.sample_keys[sample_index]}@{milliseconds}" for sample_index, milliseconds in rows]


def find_stored_rows(stored_keys: Sequence[str], faces: FaceTensors) -> Tensor:
    """Return the row in `faces` of each of `stored_keys`, or -1."""
    rows = {key: row for row, key in enumerate(get_row_keys(faces))}
    return torch.tensor([rows.get(key, -1) for key in stored_keys])


def _run_teachers(teachers: Sequence[Network], crops: Tensor) -> Tensor:
    """Return the mean [N, 7 + FACE_ATTRIBUTES] logits, with NaN in columns that no teacher gives."""
    with torch.autocast(crops.device.type, torch.bfloat16, enabled=crops.is_cuda):
        outputs = [teacher(crops).float() for teacher in teachers]
    width = len(EMOTIONS) + len(FACE_ATTRIBUTES)
    return torch.stack([F.pad(output, (0, width - output.shape[1]), value=torch.nan) for output in outputs]).nanmean(0)


def _encode_logits(logits: Tensor) -> Tensor:
    return ((logits.amax(1, keepdim=True) - logits) * LOGIT_SCALE).round().clamp(max=255).byte()


@dataclass(frozen=True)
class TeacherOutputs:
    """Mean outputs of some teachers for each row of a `FaceTensors`, and for random blends of two rows (mixup)."""

    logits: Tensor
    attributes: Tensor
    """Probabilities. Both are NaN where the teachers gave none."""
    blend_rows: Tensor
    blend_weights: Tensor
    """[blends, 2] rows, and the [blends, 1] weight of the second."""
    blend_logits: Tensor

    @classmethod
    @torch.no_grad()
    def from_teachers(
        cls, teachers: Sequence[Network], faces: FaceTensors, row_weights: Tensor, blend_count: int
    ) -> TeacherOutputs:
        """Average each row's outputs with those of its mirror image. Blends draw their rows by `row_weights`."""
        batch_size = 2048 if faces.images.is_cuda else 64

        def extract_crops(rows: Tensor) -> Tensor:
            return faces.get_aligned_crops(rows).extract(faces.images[rows], CROP_SIZE)

        unmirror = [*range(len(EMOTIONS)), *(len(EMOTIONS) + column for column in MIRRORED_FACE_ATTRIBUTES)]
        outputs = []
        for rows in torch.split(torch.arange(len(faces)), batch_size):
            crops = extract_crops(rows)
            outputs.append((_run_teachers(teachers, crops) + _run_teachers(teachers, crops.flip(3))[:, unmirror]) / 2)
        logits, attribute_logits = torch.cat(outputs).tensor_split([len(EMOTIONS)], 1)

        cumulative_weights = (row_weights * faces.has_landmarks[:, 0]).cumsum(0)
        blend_rows = sample_indices(cumulative_weights, 2 * blend_count).view(-1, 2)
        blend_rows = blend_rows[blend_rows[:, 0].argsort()]
        blend_weights = torch.randint(4, 9, (blend_count, 1)) / 16
        blend_logits = [
            _run_teachers(teachers, extract_crops(rows[:, 0]).lerp(extract_crops(rows[:, 1]), weights[..., None, None]))
            for rows, weights in zip(
                torch.split(blend_rows, batch_size), torch.split(blend_weights, batch_size), strict=True
            )
        ]
        return cls(
            logits, attribute_logits.sigmoid(), blend_rows, blend_weights, torch.cat(blend_logits)[:, : len(EMOTIONS)]
        )

    def save(self, path: Path, faces: FaceTensors) -> None:
        """Write an `.npz` file. An attribute is stored as 1 + 100 times its square root, or 0 for NaN."""
        arrays = {
            "logits": _encode_logits(self.logits),
            "attributes": (1 + 100 * self.attributes.sqrt()).nan_to_num().round().byte(),
            "blend_rows": self.blend_rows.int(),
            "blend_weights": self.blend_weights.half(),
            "blend_logits": _encode_logits(self.blend_logits),
        }
        columns = {name: array.T.contiguous().cpu().numpy() for name, array in arrays.items()}  # compresses better
        with (partial_path := path.with_suffix(".partial")).open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, version=VERSION, keys=get_row_keys(faces), **columns)
        partial_path.replace(path)

    @classmethod
    def load(cls, path: Path, faces: FaceTensors) -> TeacherOutputs:
        """Read a file written by `save`, and align it with the rows of `faces`."""
        names = "logits", "attributes", "blend_rows", "blend_weights", "blend_logits"
        try:
            with np.load(path) as file:
                if (version := int(file["version"])) > VERSION:
                    raise InputError(f"{path} has version {version}, expected at most {VERSION}: upgrade seen-hci")
                rows = find_stored_rows(file["keys"].tolist(), faces)
                logits, attributes, blend_rows, blend_weights, blend_logits = (
                    torch.as_tensor(file[name].T.copy()) for name in names
                )
        except (BadZipFile, KeyError, EOFError) as error:
            raise InputError(f"{path} is damaged, or holds no teacher outputs: {error}") from None
        if not (is_present := rows >= 0).any():
            raise InputError(f"{path} has teacher outputs for none of the training faces")
        attributes = torch.where(attributes > 0, ((attributes.float() - 1) / 100) ** 2, torch.nan)
        aligned = torch.full((len(faces), len(EMOTIONS) + len(FACE_ATTRIBUTES)), torch.nan)
        aligned[rows[is_present]] = torch.cat([logits / -LOGIT_SCALE, attributes], 1)[is_present]
        blend_rows = rows[blend_rows.long()]
        usable = (blend_rows >= 0).all(1)
        logits, attributes = aligned.tensor_split([len(EMOTIONS)], 1)
        return cls(
            logits, attributes, blend_rows[usable], blend_weights[usable].float(), blend_logits[usable] / -LOGIT_SCALE
        )
